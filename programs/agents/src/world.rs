//! What all agents share: markets, found by place or by name.

use std::collections::HashMap;

use glam::Vec2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

/// The country is a square of this many cells each way.
const CELLS: usize = 128;
const MARKETS_PER_CELL: usize = 4;

/// A place to trade.
pub struct Market {
    /// Unique in its world.
    pub name: String,
    /// In cells.
    pub position: Vec2,
    /// What its goods sell for.
    pub price: f32,
    /// The name of a market nearby that it has news of.
    pub partner: String,
}

/// The country.
pub struct World {
    markets: Vec<Market>,
    /// The markets in each cell, row by row.
    cells: Vec<Vec<usize>>,
    by_name: HashMap<String, usize>,
    /// How many cells beyond its own an agent sees.
    sight: usize,
}

fn cell(position: Vec2) -> [usize; 2] {
    position.to_array().map(|it| (it as usize).min(CELLS - 1))
}

impl World {
    /// A country in which an agent sees `sight` cells beyond its own.
    pub fn new(sight: usize) -> Self {
        let mut random = Pcg32::seed_from_u64(0);
        let markets = (0..CELLS * CELLS * MARKETS_PER_CELL).map(|number| Market {
            name: format!("market {number}"),
            position: Self::anywhere(&mut random),
            price: random.random_range(1.0..2.0),
            partner: String::new(),
        });
        let mut world = Self {
            markets: markets.collect(),
            cells: vec![Vec::new(); CELLS * CELLS],
            by_name: HashMap::new(),
            sight,
        };
        for (index, market) in world.markets.iter().enumerate() {
            let [column, row] = cell(market.position);
            world.cells[row * CELLS + column].push(index);
            world.by_name.insert(market.name.clone(), index);
        }
        for index in 0..world.markets.len() {
            let near = world.within(world.markets[index].position, 2);
            let dearest = near.max_by(|a, b| a.price.total_cmp(&b.price));
            world.markets[index].partner = dearest.map(|it| it.name.clone()).unwrap_or_default();
        }
        world
    }

    /// A random position.
    pub fn anywhere(random: &mut Pcg32) -> Vec2 {
        Vec2::new(random.random(), random.random()) * CELLS as f32
    }

    /// The nearest position in the country.
    pub fn confine(position: Vec2) -> Vec2 {
        position.clamp(Vec2::ZERO, Vec2::splat(CELLS as f32))
    }

    /// The market with this name.
    pub fn named(&self, name: &str) -> Option<&Market> {
        self.by_name.get(name).map(|&index| &self.markets[index])
    }

    /// The cheapest market that can be seen from `position`, counting the way there.
    pub fn bargain(&self, position: Vec2) -> Option<&Market> {
        let cost = |market: &Market| market.price + market.position.distance(position);
        let costs = self.within(position, self.sight).map(|it| (cost(it), it));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
    }

    fn within(&self, position: Vec2, reach: usize) -> impl Iterator<Item = &Market> {
        let [columns, rows] =
            cell(position).map(|it| it.saturating_sub(reach)..(it + reach + 1).min(CELLS));
        let cells = rows.flat_map(move |row| &self.cells[row * CELLS..][columns.clone()]);
        cells.flatten().map(|&index| &self.markets[index])
    }
}
