//! Scheduled jobs: when they are due, what a user may set, and how a run changes them.

mod fields;
mod job;
mod schedule;

pub use fields::{DeliveryFields, JobFields, PayloadFields};
pub use job::{Firing, Job, JobAction, JobChange, JobEvent, JobRun, JobStatus, PayloadKind};
pub use schedule::{Schedule, ScheduleFields, local_time};
