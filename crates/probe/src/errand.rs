//! Threads for questions about a process that the process can make block for ever. Nobody waits long for the answers.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use tracing::warn;

const MOST_WAITING: usize = 4096;
const MOST_THREADS: usize = 16;
const PATIENCE: Duration = Duration::from_millis(50);
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// A pid, and a number that tells it from other uses of that pid.
pub type ProcessId = (u32, u32);

pub struct Errands<Q, A> {
    name: &'static str,
    questions: SyncSender<(ProcessId, Q)>,
    answers: Receiver<(ProcessId, A)>,
    work: Arc<dyn Fn() + Send + Sync>,
    threads: usize,
    /// Not counting those that a thread is stuck on.
    unanswered: usize,
    last_progress: Instant,
}

impl<Q: Send + 'static, A: Send + 'static> Errands<Q, A> {
    pub fn start(name: &'static str, answer: impl Fn(Q) -> A + Send + Sync + 'static) -> io::Result<Self> {
        let ((questions, asked), (answered, answers)) = (mpsc::sync_channel(MOST_WAITING), mpsc::channel());
        let asked = Mutex::new(asked);
        let work = Arc::new(move || {
            let next = || asked.lock().ok()?.recv().ok();
            let _ = std::iter::from_fn(next).try_for_each(|(id, question)| answered.send((id, answer(question))));
        });
        let mut errands =
            Self { name, questions, answers, work, threads: 0, unanswered: 0, last_progress: Instant::now() };
        errands.add_thread()?;
        Ok(errands)
    }

    pub fn ask(&mut self, id: ProcessId, question: Q) {
        if self.unanswered == 0 {
            self.last_progress = Instant::now();
        }
        self.unanswered += usize::from(self.questions.try_send((id, question)).is_ok());
    }

    /// Those that have come, or come within a moment.
    pub fn answers(&mut self) -> Vec<(ProcessId, A)> {
        let (deadline, mut answers) = (Instant::now() + PATIENCE, Vec::new());
        let patience = |unanswered| match unanswered {
            0 => Duration::ZERO,
            _ => deadline.saturating_duration_since(Instant::now()),
        };
        while let Ok(answer) = self.answers.recv_timeout(patience(self.unanswered)) {
            (self.unanswered, self.last_progress) = (self.unanswered.saturating_sub(1), Instant::now());
            answers.push(answer);
        }
        if self.unanswered > 0 && self.last_progress.elapsed() > STUCK_AFTER {
            (self.unanswered, self.last_progress) = (self.unanswered - 1, Instant::now());
            if self.threads < MOST_THREADS && self.add_thread().is_ok() {
                warn!("a process holds up the reading of its {}; {} threads now do that", self.name, self.threads);
            }
        }
        answers
    }

    fn add_thread(&mut self) -> io::Result<()> {
        let work = self.work.clone();
        thread::Builder::new().name(self.name.into()).spawn(move || work())?;
        self.threads += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_that_blocks_holds_up_no_later_one_and_its_late_answer_still_comes() {
        let mut errands = Errands::start("test", |gate: Receiver<()>| gate.recv().is_ok()).unwrap();
        let (open, gate) = mpsc::channel();
        errands.ask((1, 0), gate);
        errands.ask((2, 0), mpsc::channel().1);
        let give_up = Instant::now() + Duration::from_secs(60);
        let mut next = || {
            let rounds = std::iter::repeat_with(|| errands.answers()).take_while(|_| Instant::now() < give_up);
            rounds.flatten().next()
        };
        assert_eq!(next(), Some(((2, 0), false)));
        open.send(()).unwrap();
        assert_eq!(next(), Some(((1, 0), true)));
    }
}
