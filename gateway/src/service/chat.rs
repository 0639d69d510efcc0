//! Sending and injecting messages.

use super::{Service, reports};
use crate::cluster::Order;
use crate::domain::commands::{self, AbortTarget, Accepted, Injected, Injection, SlashCommand};
use crate::domain::{Caller, Error, Message, Permission, Result, SessionKey, SessionState};
use crate::traces::{Span, SpanKind};
use crate::transcript::AbortCause;
use crate::writer::Target;

impl Service {
    /// Returns once the message is committed.
    pub async fn send(&self, caller: &Caller, message: &mut Message) -> Result<Accepted> {
        let mut span = Span::start(
            caller.traceparent.as_deref(),
            SpanKind::Server,
            format_args!("accept_message"),
        );
        span.text("gen_ai.conversation.id", message.key.as_str())
            .text("claw.tenant", caller.tenant.as_str())
            .text("claw.run.id", &message.run_id)
            .text("claw.run.origin", message.options.origin.into());
        message.options.traceparent = span.traceparent();
        let accepted = Box::pin(self.accept(caller, message)).await;
        accepted.inspect_err(|_| span.fail("refused"))
    }

    async fn accept(&self, caller: &Caller, message: &mut Message) -> Result<Accepted> {
        caller.require_for(Permission::Write, &message.key)?;
        if message.is_empty() {
            return Err(Error::Invalid("message or attachment required".to_owned()));
        }
        self.require_not_blocked(caller)?;
        let settings = self.settings.current();
        settings.require_agent_of(caller, &message.key)?;
        settings.agents.require_turn(&message.key, &caller.groups)?;
        self.prepare_files(message).await?;
        let message = &*message;
        let followed_since = self.followers.since(&message.key);
        let idle = self.idle_sessions.take(&message.key, followed_since);
        let target = Target {
            idempotency_key: Some(&message.run_id),
            last_seen: idle.map(SessionState::idle),
            ..(&message.key).into()
        };
        if let Some(command) = SlashCommand::parse(message) {
            return self.run_command(caller, message, target, command).await;
        }
        let sent = self
            .apply(target, |it| commands::send(it, caller, message))
            .await?;
        if let Accepted::Interrupted(turn) = &sent.output {
            let cause = AbortCause::Interrupt;
            let order = |assignment| Order::Abort { assignment, cause };
            self.bus.tell_worker(turn.clone(), order);
        }
        Ok(sent.output)
    }

    pub async fn inject(
        &self,
        caller: &Caller,
        key: &SessionKey,
        form: Injection,
        text: &str,
        idempotency_key: Option<&str>,
    ) -> Result<Injected> {
        caller.require_for(Permission::Admin, key)?;
        self.settings.current().require_agent_of(caller, key)?;
        let target = Target {
            idempotency_key,
            ..key.into()
        };
        let injecting = self.apply(target, |it| {
            commands::inject(it, caller, form, text, idempotency_key)
        });
        Ok(injecting.await?.output)
    }

    async fn run_command(
        &self,
        caller: &Caller,
        message: &Message,
        target: Target<'_>,
        (command, argument): (SlashCommand, &str),
    ) -> Result<Accepted> {
        caller.require(command.permission())?;
        let (key, settings) = (&message.key, self.settings.current());
        if command == SlashCommand::Stop {
            let (all, cause) = (AbortTarget::default(), AbortCause::StopCommand);
            let commit = self.commit_abort(target, cause, |it| {
                commands::slash_stop(it, caller, message)
            });
            let stopping = self.abort_with(caller, Some(key), &all, cause, commit);
            return stopping.await.map(Accepted::Stopped);
        }
        let prepared = match command {
            SlashCommand::Approve => Some(self.approve_by_message(caller, key, argument).await?),
            SlashCommand::Context => Some(self.context_report(caller, &settings, key).await?),
            _ => None,
        };
        let report = |session: &_| match (command, &prepared) {
            (SlashCommand::Status, _) => reports::status(&settings.agents, session, &caller.groups),
            (_, Some(reply)) => reply.clone(),
            _ => reports::help(),
        };
        let running = self.apply(target, |it| {
            commands::slash_command(it, caller, message, (command, argument), report)
        });
        let (accepted, ended) = running.await?.output;
        self.bus.release_runs(ended).await;
        Ok(accepted)
    }
}
