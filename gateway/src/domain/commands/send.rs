//! A user's message becomes a run, once.

use claw_config::QueueMode;

use super::{AbortTarget, abort};
use crate::domain::{
    Assignment, Caller, Decided, Decision, Error, Follows, Lookup, Message, NewFile, Run,
    SendPolicy, Undecided, Upload,
};
use crate::transcript::{
    AbortCause, Attachment, Body, Content, ReplyTarget, ShownMessage, UserMessage, cut,
};

const MAX_QUEUED: usize = 20;
/// Waiting messages that join a turn are read all at once. A single message may be larger.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// Files that are named by id are not limited by the size of a request.
const MAX_FILE_BYTES: usize = 64 << 20;
/// How much the model is shown of the message that is replied to.
const QUOTED_CHARS: usize = 4000;

pub enum Accepted {
    /// Its run has started, or is queued.
    Stored,
    /// It is queued, and has aborted this turn.
    Interrupted(Assignment),
    /// The key was used before, by this run.
    Repeated(Box<Run>),
    /// The message was `/stop`, and aborted these runs.
    Stopped(Vec<String>),
}

pub fn send(decision: &mut Decision<'_>, caller: &Caller, message: &Message) -> Decided<Accepted> {
    decision.open_session(caller)?;
    let run = run_for(decision, caller, message);
    if let Some(earlier) = decision.earlier_use(&run)? {
        return Ok(Accepted::Repeated(Box::new(earlier.clone())));
    }
    check_leaf(decision, message)?;
    if let Some(history) = &message.history {
        check_follows(decision, &history.follows)?;
    }
    start_or_queue(decision, caller, run, message)
}

pub(super) fn run_for(decision: &mut Decision<'_>, caller: &Caller, message: &Message) -> Run {
    decision.new_run(
        caller,
        &message.run_id,
        message.request_parts(),
        message.options.clone(),
    )
}

pub(super) fn start_or_queue(
    decision: &mut Decision<'_>,
    caller: &Caller,
    mut run: Run,
    message: &Message,
) -> Decided<Accepted> {
    if decision.session().details.send_policy == Some(SendPolicy::Deny) {
        return Err(Error::SendBlocked.into());
    }
    let session = decision.session();
    session.details.one_off |= message.is_one_off && !session.is_stored();
    session.details.has_new_runs |= run.options.needs_new_pod();
    if let Some(reader) = &run.options.result_for {
        let title = &mut session.details.title;
        title.get_or_insert_with(|| reader.title.clone());
    }
    if !message.uploads.is_empty() && decision.lookups.files.is_none() {
        return Err(needs_files(&message.uploads));
    }
    let Some(uploads) = append_history(decision, caller, &run, message)? else {
        decision.apply_limits(&run);
        decision.announce("send");
        decision.start(run, decision.pod());
        return Ok(Accepted::Stored);
    };
    let attachments = attach_files(decision, &run, &run.entry_id, uploads)?;
    let (queued, waiting_bytes) = (
        decision.state().queue().count(),
        decision.state().waiting_bytes(),
    );
    if queued >= MAX_QUEUED || (queued > 0 && waiting_bytes + message.text.len() > MAX_QUEUED_BYTES)
    {
        return Err(Error::QueueFull(queued).into());
    }
    decision.apply_limits(&run);
    let reply_to = match &message.reply_to_id {
        Some(id) => reply_target(decision, id)?,
        None => None,
    };
    let content = Content::User(UserMessage {
        text: message.text.clone(),
        attachments,
        reply_to,
    });
    let input = Body {
        author: caller.author(),
        ..decision.body(Some(&run.run_id), content)
    };
    decision.announce("send");

    let Some(turn) = decision.state().turn().cloned() else {
        decision.append(&run.entry_id, input);
        decision.start(run, decision.pod());
        return Ok(Accepted::Stored);
    };
    let mode = match run
        .options
        .queue_mode
        .unwrap_or(decision.context.queue_mode)
    {
        QueueMode::Interrupt | QueueMode::Steer if !caller.may_stop(&turn) => {
            match run.options.queue_mode {
                Some(_) => return Err(Error::NotRunStarter.into()),
                // The mode came from the settings, so the sender asked for nothing forbidden.
                None => QueueMode::Followup,
            }
        }
        mode => mode,
    };
    run.options.queue_mode = Some(mode);
    run.options.steers = (mode == QueueMode::Steer).then(|| turn.run_id.clone());
    run.options.waiting_bytes = Some(message.text.len());
    decision.enqueue(run, input);
    if mode != QueueMode::Interrupt {
        return Ok(Accepted::Stored);
    }
    let target = AbortTarget {
        run_id: Some(turn.run_id.clone()),
        ..AbortTarget::default()
    };
    abort(decision, caller, &target, AbortCause::Interrupt)?;
    Ok(Accepted::Interrupted(turn.assignment(&message.key)))
}

/// Returns the uploads that are the message's own, or `None` if the history has held the run's input.
fn append_history<'m>(
    decision: &mut Decision<'_>,
    caller: &Caller,
    run: &Run,
    message: &'m Message,
) -> Decided<Option<&'m [Upload]>> {
    let entries = message.history.as_ref().map_or(&[][..], |it| &it.entries);
    let mut uploads = message.uploads.as_slice();
    for (number, (content, files)) in (1..).zip(entries) {
        let own;
        (own, uploads) = uploads.split_at(*files);
        let is_input =
            number == entries.len() && uploads.is_empty() && message.text.trim().is_empty();
        let (id, run_id) = match is_input {
            true => (run.entry_id.clone(), Some(run.run_id.as_str())),
            false => (decision.new_id(), None),
        };
        let mut body = decision.body(run_id, content.clone());
        if let Content::User(said) = &mut body.content {
            (said.attachments, body.author) =
                (attach_files(decision, run, &id, own)?, caller.author());
        }
        decision.append(&id, body);
        if is_input {
            return Ok(None);
        }
    }
    Ok(Some(uploads))
}

fn check_follows(decision: &Decision<'_>, follows: &Follows) -> Decided<()> {
    let state = decision.state();
    let is_there = match follows {
        Follows::Anything => return Ok(()),
        _ if state.turn().is_some() => false,
        Follows::Nothing => state.session.message_count() == 0,
        Follows::Entry(id) if state.session.leaf_id.as_ref() == Some(id) => true,
        Follows::Entry(id) => match decision.entry(id)?.filter(|it| it.is_active) {
            None => false,
            Some(stored) => {
                let needs = || Undecided::Needs(Lookup::LastStep(id.clone()));
                let later = decision.lookups.last_step.as_ref().ok_or_else(needs)?;
                later.iter().all(|it| {
                    matches!(it.body.content, Content::ToolResult(_))
                        && it.body.run_id == stored.entry.body.run_id
                })
            }
        },
    };
    Ok(is_there.then_some(()).ok_or(Error::BranchChanged)?)
}

fn attach_files(
    decision: &mut Decision<'_>,
    run: &Run,
    entry_id: &str,
    uploads: &[Upload],
) -> Decided<Vec<Attachment>> {
    let mut attachments = Vec::new();
    for upload in uploads {
        let files = decision
            .lookups
            .files
            .as_ref()
            .ok_or_else(|| needs_files(uploads))?;
        let stored = files
            .get(&upload.id)
            .ok_or_else(|| missing(upload.file_name.as_deref()))?;
        let attachment = Attachment {
            id: decision.new_id(),
            file_name: upload.file_name.clone(),
            path: upload.path.clone(),
            ..stored.clone()
        };
        decision.session().details.has_files = true;
        attachments.push(attachment.clone());
        decision.changes.files.push(NewFile {
            entry_id: entry_id.to_owned(),
            attachment,
            source_id: upload.id.clone(),
        });
    }
    if attachments
        .iter()
        .map(|file| file.size_bytes)
        .sum::<usize>()
        > MAX_FILE_BYTES
    {
        let problem = format!(
            "a message's files may have {} MiB in all",
            MAX_FILE_BYTES >> 20
        );
        return Err(Error::FileTooLarge(problem).into());
    }
    if attachments.iter().any(Attachment::is_image) {
        let model = decision.model_of(run);
        if !model.takes_images {
            let problem = format!("the model {} does not take images", model.reference);
            return Err(Error::UnsupportedFile(problem).into());
        }
    }
    Ok(attachments)
}

fn needs_files(uploads: &[Upload]) -> Undecided {
    let ids = uploads.iter().map(|upload| upload.id.clone());
    Undecided::Needs(Lookup::Files(ids.collect()))
}

fn missing(file_name: Option<&str>) -> Error {
    let name = file_name.map_or("an attachment".to_owned(), |name| {
        format!("the attachment {name:?}")
    });
    Error::FileMissing(format!("{name} is no longer stored: attach it again"))
}

/// A sender who names the current `session_id` is on the right branch, even if it has grown since.
fn check_leaf(decision: &Decision<'_>, message: &Message) -> Decided<()> {
    let session = &decision.state().session;
    let is_on_branch = match &message.expected_leaf {
        None => true,
        Some(leaf) if *leaf == session.leaf_id => true,
        Some(_) if message.session_id.as_ref() != Some(&session.session_id) => false,
        Some(None) => true,
        Some(Some(id)) => decision.entry(id)?.is_some_and(|stored| stored.is_active),
    };
    Ok(is_on_branch.then_some(()).ok_or(Error::BranchChanged)?)
}

fn reply_target(decision: &Decision<'_>, id: &str) -> Decided<Option<ReplyTarget>> {
    let stored = decision.entry(id)?.filter(|stored| stored.is_active);
    let shown = stored.and_then(|stored| ShownMessage::of(&stored.entry.body));
    Ok(shown.map(|shown| ReplyTarget {
        id: id.to_owned(),
        text: cut(&shown.text, QUOTED_CHARS).into_owned(),
        sender: shown.role,
    }))
}
