//! How a pod ends a run: its last entry, its outcome and the start of the next run, in one commit.

use claw_config::QueueMode;

use super::Step;
use super::approvals::{reason_not_to_wait, wait};
use super::partial_reply::{append_cut_short, append_partial, close_open_calls, open_calls};
use crate::domain::{
    Assignment, Decided, Decision, Ending, ErrorKind, NewFile, Outcome, Question, Run, RunKind,
    Stop,
};
use crate::transcript::{AbortCause, Answer, Compaction, Content, Reply};

/// How the agent's work ended.
pub enum Conclusion {
    Replied(Answer),
    /// These calls of the last reply need approval. Its other calls have their results.
    Asks(Vec<Question>),
    /// The last reply is stored, and its calls that have no result are for the client to make.
    CallsClient,
    /// `None` if there was too little to compact.
    Compacted(Option<Compaction>),
    /// A background run's command has succeeded.
    JobSucceeded,
    Failed(ErrorKind, String),
    Stopped,
}

/// What the pod has in memory of the run.
#[derive(Default)]
pub struct WorkSoFar {
    /// The id for the reply in progress.
    pub entry_id: String,
    pub partial: Reply,
    /// The run's earlier answers. There are any only after steering.
    pub answers: Vec<String>,
    /// What a background run has printed.
    pub output: Option<String>,
    /// An abort that the pod was told of. It is not committed if the database was down.
    pub abort: Option<AbortCause>,
    /// The input and output tokens of this attempt.
    pub tokens: [u64; 2],
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Done,
    /// Steering has given the run more to answer.
    Continue,
}

/// The model calls are recorded even if the run has ended or moved meanwhile.
pub fn finish(
    decision: &mut Decision<'_>,
    step: &Step<'_>,
    conclusion: &Conclusion,
    progress: &WorkSoFar,
) -> Decided<Result<Next, Stop>> {
    if !decision.session().is_stored() {
        return Ok(Err(Stop::Superseded));
    }
    step.record_calls(decision)?;
    let is_stored = step.has_stored(decision, &progress.entry_id)?;
    conclude(decision, step.assignment, conclusion, progress, is_stored).map(Ok)
}

/// `is_stored` means that an earlier try at this commit has stored the reply.
fn conclude(
    decision: &mut Decision<'_>,
    assignment: &Assignment,
    conclusion: &Conclusion,
    progress: &WorkSoFar,
    is_stored: bool,
) -> Decided<Next> {
    let Some((run, attempt)) = decision.state().assigned(assignment) else {
        return Ok(Next::Done);
    };
    let (abort, mut run) = (attempt.abort.or(progress.abort), run.clone());
    let (pod, mut answers) = (decision.pod(), progress.answers.clone());
    let outcome = match (abort, conclusion) {
        (Some(cause), _) => Outcome::Aborted { cause },
        (None, Conclusion::Failed(kind, message)) => Outcome::Error {
            kind: *kind,
            message: message.clone(),
        },
        (None, Conclusion::JobSucceeded) => Outcome::Final,
        (None, Conclusion::Stopped) if run.kind == RunKind::Background => {
            Outcome::error("it was stopped along with its pod")
        }
        (None, Conclusion::Stopped) => {
            close_open_calls(decision, &run, &[])?;
            decision.reassign(run, pod, false);
            return Ok(Next::Done);
        }
        (None, Conclusion::Asks(questions)) => match reason_not_to_wait(&run) {
            Some(reason) => Outcome::error(reason),
            None => {
                run.waits.tokens = run.tokens_with(progress.tokens);
                return wait(decision, run, questions).map(|()| Next::Done);
            }
        },
        (None, Conclusion::Replied(answer)) => {
            if !is_stored {
                append_answer(decision, &run, &progress.entry_id, answer);
            }
            // If the reply is stored and the run is still open, that commit admitted steering.
            if decision.join_turn(QueueMode::Steer)? || is_stored {
                return Ok(Next::Continue);
            }
            answers.push(progress.entry_id.clone());
            Outcome::Final
        }
        (None, Conclusion::CallsClient) => {
            answers.extend(open_calls(decision, &run)?.map(|(id, _)| id.to_owned()));
            Outcome::Final
        }
        (None, Conclusion::Compacted(compaction)) => {
            answers.extend(append_compaction(decision, &run, compaction.as_ref()));
            Outcome::Final
        }
    };
    if outcome != Outcome::Final {
        let partial = match conclusion {
            Conclusion::Replied(answer) => &answer.reply,
            _ => &progress.partial,
        };
        let unasked = match conclusion {
            Conclusion::Asks(questions) => questions.as_slice(),
            _ => &[],
        };
        answers.extend(append_partial(
            decision,
            &run,
            &outcome,
            progress.entry_id.clone(),
            partial.clone(),
            unasked,
        )?);
    }
    decision.changes.output.clone_from(&progress.output);
    decision
        .end_and_start_next(run, Ending { outcome, answers }, pod)
        .map(|()| Next::Done)
}

/// The answer's files are uploads until this gives them to it.
fn append_answer(decision: &mut Decision<'_>, run: &Run, entry_id: &str, answer: &Answer) {
    for file in &answer.files {
        decision.session().details.has_files = true;
        decision.changes.files.push(NewFile {
            entry_id: entry_id.to_owned(),
            attachment: file.clone(),
            source_id: file.id.clone(),
        });
    }
    decision.append(
        entry_id,
        decision.body(Some(&run.run_id), Content::Assistant(answer.clone())),
    );
}

/// Ends a run whose proper ending the database refuses. Without a `reply` it adds no entry.
pub fn end_unstorable(
    decision: &mut Decision<'_>,
    assignment: &Assignment,
    cause: &str,
    reply: Option<&Reply>,
) -> Decided<()> {
    let Some((run, attempt)) = decision.state().assigned(assignment) else {
        return Ok(());
    };
    let outcome = match attempt.abort {
        Some(cause) => Outcome::Aborted { cause },
        None => Outcome::error(format!("the reply could not be stored: {cause}")),
    };
    let (run, entry_id) = (run.clone(), decision.new_id());
    let reply = reply.filter(|_| run.kind == RunKind::Turn);
    let answer =
        reply.and_then(|reply| append_cut_short(decision, &run, &outcome, entry_id, reply.clone()));
    let ending = Ending {
        outcome,
        answers: Vec::from_iter(answer),
    };
    decision.end_and_start_next(run, ending, decision.pod())
}

/// Returns the run's answer: the reply to `/compact`, or else the compaction itself.
fn append_compaction(
    decision: &mut Decision<'_>,
    run: &Run,
    compaction: Option<&Compaction>,
) -> Option<String> {
    let (mut answer, mut text) = (None, "There is too little to compact.".to_owned());
    if let Some(compaction) = compaction {
        answer = Some(decision.append_new(None, Content::Compaction(compaction.clone())));
        decision.announce("compact");
        text = format!(
            "Compacted from about {} tokens to about {}.",
            compaction.tokens_before, compaction.tokens_after
        );
    }
    if !run.options.silent {
        answer = Some(decision.append_new(Some(&run.run_id), Content::CommandReply { text }));
    }
    answer
}
