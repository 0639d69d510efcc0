//! Starting and stopping tasks: on an order from any pod, and when this pod shuts down.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::pace::Pace;
use super::stream::Stream;
use super::tasks::Task;
use super::{Worker, attempt};
use crate::cluster::{Order, Request, TEXT_SO_FAR_BYTES, UnrecordedAbort};
use crate::domain::commands::AbortTarget;
use crate::domain::{Assignment, Stop};
use crate::tools::Output;
use crate::writer::Writer;

const HAND_BACK_WAIT: Duration = Duration::from_secs(2);

impl Worker {
    /// The task for this attempt or a later one, started if there is none. An outdated assignment
    /// is harmless, because a task first checks that it is current.
    pub(super) fn start(self: &Arc<Self>, assignment: Assignment) -> Arc<Task> {
        let Writer {
            bus, membership, ..
        } = &*self.writer;
        let pace = Pace::new(self.tasks.lateness.clone());
        let (task, is_new) = self.tasks.get_or_add(assignment, |it| {
            Stream::new(it, bus.clone(), membership.clone(), pace)
        });
        if is_new {
            // The task is removed however its future ends, so that the sweep can start it again.
            let listed = scopeguard::guard((self.clone(), task.clone()), |(worker, task)| {
                worker.tasks.remove(&task)
            });
            self.tasks
                .tracker
                .spawn(async move { attempt::run(&listed.0, &listed.1).await });
        }
        task
    }

    pub async fn follow_orders(
        self: Arc<Self>,
        mut orders: mpsc::Receiver<Request>,
        on_failed_log_in: impl Fn(IpAddr),
    ) {
        while let Some(Request { order, answer }) = orders.recv().await {
            match order {
                Order::Start(assignment) => answer_once_ended(Some(self.start(assignment)), answer),
                Order::Abort { assignment, cause } => {
                    // The abort may have overtaken the order to start.
                    let task = self.start(assignment);
                    task.stop(Stop::Abort(cause));
                    answer_once_ended(Some(task), answer);
                }
                Order::Release(assignment) => {
                    let task = self.tasks.find(&assignment);
                    answer_once_ended(task.inspect(|task| task.stop(Stop::Superseded)), answer);
                }
                Order::AbortComing(assignment, cause) => {
                    let task = self.tasks.find(&assignment);
                    task.inspect(|task| task.stop_work(Stop::Abort(cause)));
                }
                Order::AbortUnrecorded(abort) => self.abort_unrecorded(&abort),
                Order::Resend { run } => {
                    _ = self.tasks.get(run).inspect(|task| task.stream.resend())
                }
                Order::TextSoFar(assignment) => {
                    if let (Some(task), Some(answer)) = (self.tasks.find(&assignment), answer) {
                        let output = task.output.get().map(Output::text);
                        let _ = answer.send(
                            output.unwrap_or_else(|| task.stream.text_so_far(TEXT_SO_FAR_BYTES)),
                        );
                    }
                }
                Order::PodsChanged => self.writer.membership.refresh(),
                Order::FailedLogIn { seen_by, .. } if seen_by == self.writer.membership.id() => {}
                Order::FailedLogIn { address, .. } => on_failed_log_in(address),
            }
        }
    }

    fn abort_unrecorded(&self, abort: &UnrecordedAbort) {
        let target = AbortTarget {
            run_id: abort.run_id.clone(),
            spares_background: abort.spares_background,
        };
        for task in self.tasks.all() {
            let run = &task.assignment;
            if run.key.tenant == abort.tenant
                && abort.key.as_ref().is_none_or(|key| *key == run.key)
                && abort.owner.as_ref().is_none_or(|owner| *owner == run.owner)
                && target.includes(&run.run_id, run.is_background)
            {
                task.stop(Stop::Abort(abort.cause));
            }
        }
    }

    /// Lets this pod's runs finish until `grace_is_over`, then hands back the rest.
    pub async fn drain(&self, grace_is_over: impl Future<Output = ()>) {
        self.tasks.tracker.close();
        tokio::select! {
            () = self.tasks.tracker.wait() => return,
            () = grace_is_over => {}
        }
        self.tasks
            .all()
            .iter()
            .for_each(|task| task.stop(Stop::HandBack));
        // A run that cannot be handed back in time is taken over instead.
        let _ = tokio::time::timeout(HAND_BACK_WAIT, self.tasks.tracker.wait()).await;
    }
}

fn answer_once_ended(task: Option<Arc<Task>>, answer: Option<oneshot::Sender<String>>) {
    let Some(answer) = answer else { return };
    tokio::spawn(async move {
        if let Some(task) = task {
            task.ended.cancelled().await;
        }
        let _ = answer.send(String::new());
    });
}
