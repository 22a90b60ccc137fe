//! The work that the walking threads share. The newest goes first, so that few folders are open at a time.

use parking_lot::{Condvar, Mutex};

pub struct Jobs<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    waiting: Vec<T>,
    running: usize,
}

impl<T> Jobs<T> {
    pub fn new(first: T) -> Self {
        Self { state: Mutex::new(State { waiting: vec![first], running: 0 }), changed: Condvar::new() }
    }

    pub fn push(&self, job: T) {
        self.state.lock().waiting.push(job);
        self.changed.notify_one();
    }

    /// Does jobs until there are none, and none is running that could add more.
    pub fn work(&self, mut run: impl FnMut(T)) {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.waiting.pop() {
                state.running += 1;
                parking_lot::MutexGuard::unlocked(&mut state, || run(job));
                state.running -= 1;
            } else if state.running == 0 {
                self.changed.notify_all();
                return;
            } else {
                self.changed.wait(&mut state);
            }
        }
    }
}
