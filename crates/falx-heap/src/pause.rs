//! Holds back frees, so that a block which was seen to be live stays readable.
//!
//! A trace can reach another thread's block by mistake, and that thread may free it at any moment. A
//! block that is freed during a [`Pause`] leaves the map at once, and then waits in a list.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicUsize, fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::allocator;
use crate::map::Block;

const NO_PAUSE: usize = 0;
const END_OF_LIST: usize = 1;

/// [`NO_PAUSE`], or the list. Each of its blocks starts with the next one's address and its own shape.
static WAITING: AtomicUsize = AtomicUsize::new(NO_PAUSE);
static TURN: Mutex<()> = Mutex::new(());

/// While it lives, no block's memory is reused or given back. There is one at a time.
pub struct Pause {
    _turn: MutexGuard<'static, ()>,
}

impl Pause {
    pub fn begin() -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        WAITING.store(END_OF_LIST, SeqCst);
        fence(SeqCst);
        Self { _turn }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let mut start = WAITING.swap(NO_PAUSE, SeqCst);
        while start != END_OF_LIST {
            // SAFETY: `hold_back` wrote these words, and the block has been the list's since.
            unsafe {
                let [next, shape] = (start as *const [usize; 2]).read();
                allocator::release(Block::with_shape(start, shape));
                start = next;
            }
        }
    }
}

/// Keeps a pause from beginning while the result lives. It is `None` if one may be under way.
pub fn prevent() -> Option<MutexGuard<'static, ()>> {
    TURN.try_lock().ok()
}

/// Takes a block until the pause ends, if there is one.
///
/// # Safety
/// The block has left the map, and nothing uses it.
#[inline]
pub unsafe fn hold_back(block: Block) -> bool {
    let push = |next| {
        // SAFETY: every block has room for two words.
        let link = || unsafe { (block.start as *mut [usize; 2]).write([next, block.shape()]) };
        (next != NO_PAUSE).then(link).map(|()| block.start)
    };
    WAITING.fetch_update(SeqCst, SeqCst, push).is_ok()
}
