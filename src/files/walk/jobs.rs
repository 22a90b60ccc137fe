//! The work that the walking threads share. The newest goes first, so that few folders are open at a time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use parking_lot::{Condvar, Mutex, MutexGuard};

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
                let outcome =
                    MutexGuard::unlocked(&mut state, || catch_unwind(AssertUnwindSafe(|| run(job))));
                state.running -= 1;
                if let Err(panic) = outcome {
                    // Or the other threads would wait for this job for ever.
                    self.changed.notify_all();
                    resume_unwind(panic);
                }
            } else if state.running == 0 {
                self.changed.notify_all();
                return;
            } else {
                self.changed.wait(&mut state);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_job_that_panics_does_not_count_as_running() {
        let jobs = Jobs::new(());
        let outcome = thread::scope(|scope| scope.spawn(|| jobs.work(|()| panic!("a bug"))).join());
        assert!(outcome.is_err());
        assert_eq!(jobs.state.lock().running, 0);
    }
}
