//! Requests for approval, with the exact call and a button for each choice.

use super::progress::Delivery;
use crate::channels::slack::api::Called;
use crate::channels::slack::buttons;
use crate::channels::slack::pace::EDIT_EVERY;
use crate::channels::slack::post::{MAX_TEXT_BYTES, Post, unless_refused};
use crate::domain::{Approval, Choice, Verdict};

/// "Always" is last, and is left out in a channel, where its user could not take it back.
const CHOICES: [(&str, &str); 3] = [
    ("Allow once", "allow-once"),
    ("Deny", "deny"),
    ("Always allow", "allow-always"),
];

impl Delivery<'_> {
    /// A long call takes several messages, and the buttons are on the last.
    pub async fn ask(&mut self, approval: &Approval) -> Called<()> {
        let pieces = pieces(approval);
        let choices = &CHOICES[..if self.reply.key.tenant.is_channel() {
            2
        } else {
            3
        }];
        for (number, piece) in (1..).zip(&pieces) {
            let name = format!("{}-{number}", approval.id);
            let mut post = Post::literal(&heading("Approval needed", number, pieces.len()), piece);
            if number == pieces.len() {
                post = post.with_buttons(choices, &buttons::value(self.reply, &approval.id));
                self.progress
                    .open_approvals
                    .insert(approval.id.clone(), name.clone());
            }
            self.post(&name, post).await?;
        }
        Ok(())
    }

    /// Replaces the buttons of those that are not `pending` by their verdict. Returns whether that is done.
    pub async fn close_approvals(&mut self, pending: &[Approval]) -> Called<bool> {
        let (slack, reply) = (self.slack, self.reply);
        for (id, name) in self.progress.open_approvals.clone() {
            if pending.iter().any(|it| it.id == id) {
                continue;
            }
            let _slot = slack.pace.wait("chat.update", EDIT_EVERY).await;
            if slack.api.is_limited("chat.update") {
                return Ok(false);
            }
            if let (Some(approval), Some(ts)) = (
                slack.service.slack_reply_approval(reply, &id).await?,
                self.progress.posted.get(&name),
            ) {
                let verdict = match approval.verdict() {
                    Some(Verdict::Chosen(Choice::AllowOnce)) => "Allowed once",
                    Some(Verdict::Chosen(Choice::AllowAlways)) => "Always allowed",
                    Some(Verdict::Chosen(Choice::Deny)) => "Denied",
                    Some(Verdict::TimedOut) => "Not answered in time",
                    Some(Verdict::Withdrawn) | None => "Withdrawn",
                };
                let pieces = pieces(&approval);
                let post = Post::literal(
                    &heading(verdict, pieces.len(), pieces.len()),
                    pieces.last().map_or("", String::as_str),
                );
                unless_refused(
                    slack
                        .api
                        .call("chat.update", post.replacing(&reply.place.channel, ts))
                        .await,
                )?;
            }
            self.progress.open_approvals.remove(&id);
            self.save().await?;
        }
        Ok(true)
    }
}

fn pieces(approval: &Approval) -> Vec<String> {
    let (shown, mut pieces) = (approval.question.shown_with_place(), Vec::new());
    let mut rest = shown.as_str();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_TEXT_BYTES));
        pieces.push(piece.to_owned());
        rest = after;
    }
    pieces
}

fn heading(title: &str, number: usize, count: usize) -> String {
    match count {
        1 => format!("*{title}*"),
        _ => format!("*{title}* (part {number} of {count})"),
    }
}
