//! A trader.

use std::hash::{DefaultHasher, Hash, Hasher};

use glam::Vec2;
use rand::SeedableRng;
use rand_pcg::Pcg32;

use crate::behaviour::{Behaviour, Wander};
use crate::world::World;

/// A trader, and what it is doing.
pub struct Agent {
    state: State,
    behaviour: Box<dyn Behaviour>,
}

/// What a behaviour acts on.
pub(crate) struct State {
    pub position: Vec2,
    /// The profit of each trade.
    pub history: Vec<f32>,
    pub random: Pcg32,
}

impl Agent {
    /// This many agents, spread over the country.
    pub fn population(count: usize) -> Vec<Self> {
        let agent = |number| {
            let mut random = Pcg32::seed_from_u64(number as u64);
            let state = State {
                position: World::anywhere(&mut random),
                history: Vec::new(),
                random,
            };
            let behaviour = Box::new(Wander);
            Self { state, behaviour }
        };
        (0..count).map(agent).collect()
    }

    /// Looks round and acts, which may change what it does next.
    pub fn step(&mut self, world: &World) {
        let bargain = world.bargain(self.state.position);
        if let Some(next) = self.behaviour.act(&mut self.state, bargain, world) {
            self.behaviour = next;
        }
    }

    /// The profit of each of its trades.
    pub fn history(&self) -> &[f32] {
        &self.state.history
    }

    /// A number that differs, in all likelihood, if anything about it does.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let State {
            position,
            history,
            random,
        } = &self.state;
        (position.to_array().iter().chain(history)).for_each(|it| it.to_bits().hash(&mut hasher));
        (random.state(), format!("{:?}", self.behaviour)).hash(&mut hasher);
        hasher.finish()
    }
}
