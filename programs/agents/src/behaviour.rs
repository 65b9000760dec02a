//! What an agent may be doing.

use std::fmt::Debug;

use glam::Vec2;
use rand::RngExt;

use crate::agent::State;
use crate::world::{Market, World};

/// How far an agent goes in a step, in cells.
const PACE: f32 = 0.4;

type Next = Option<Box<dyn Behaviour>>;

pub trait Behaviour: Debug + Send + Sync {
    /// Takes one step, and returns what to do from now on if that is something else.
    fn act(&mut self, state: &mut State, bargain: Option<&Market>, world: &World) -> Next;
}

/// Walks at random, and buys at a market that it comes close to.
#[derive(Debug)]
pub struct Wander;

impl Behaviour for Wander {
    fn act(&mut self, state: &mut State, bargain: Option<&Market>, _: &World) -> Next {
        if let Some(market) = bargain.filter(|it| it.position.distance(state.position) < PACE) {
            let (buyer, cost) = (market.partner.clone(), market.price);
            return Some(Box::new(Carry { buyer, cost }));
        }
        let way = Vec2::new(state.random.random(), state.random.random()) - 0.5;
        state.position = World::confine(state.position + way * 2.0 * PACE);
        None
    }
}

/// Takes goods to the market that it was told of, or sells at any that pays well enough.
#[derive(Debug)]
struct Carry {
    buyer: String,
    cost: f32,
}

impl Behaviour for Carry {
    fn act(&mut self, state: &mut State, bargain: Option<&Market>, world: &World) -> Next {
        let buyer = world.named(&self.buyer)?;
        state.position = state.position.move_towards(buyer.position, PACE);
        let reached = Some(buyer).filter(|it| it.position == state.position);
        let market = reached.or(bargain.filter(|it| it.price > self.cost * 1.5))?;
        state.history.push(market.price - self.cost);
        Some(Box::new(Rest(state.random.random_range(1..6))))
    }
}

/// Stays for this many steps, and longer after a loss.
#[derive(Debug)]
struct Rest(u32);

impl Behaviour for Rest {
    fn act(&mut self, state: &mut State, _: Option<&Market>, _: &World) -> Next {
        let is_ahead = state.history.iter().sum::<f32>() > 0.0;
        self.0 -= u32::from(is_ahead || state.random.random_bool(0.5));
        (self.0 == 0).then(|| Box::new(Wander) as _)
    }
}
