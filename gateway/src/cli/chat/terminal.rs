//! A line editor at the bottom of the terminal, with text streaming in above it.

use futures_util::AsyncWriteExt;
use rustyline_async::{Readline, ReadlineEvent, SharedWriter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub struct Terminal {
    editor: Readline,
    above: SharedWriter,
    column: usize,
    /// A notice has ended the unfinished line, so the text's own line end is not needed.
    line_was_broken: bool,
}

impl Terminal {
    pub fn open() -> anyhow::Result<Self> {
        let (mut editor, above) = Readline::new("> ".into())?;
        // The view echoes each message itself, because only it knows where the reply above ends.
        editor.should_print_line_on(false, false);
        Ok(Self {
            editor,
            above,
            column: 0,
            line_was_broken: false,
        })
    }

    pub async fn read(&mut self) -> anyhow::Result<ReadlineEvent> {
        let event = self.editor.readline().await?;
        if let ReadlineEvent::Line(line) = &event {
            self.editor.add_history_entry(line.clone());
        }
        Ok(event)
    }

    pub async fn print(&mut self, text: &str) -> anyhow::Result<()> {
        if std::mem::take(&mut self.line_was_broken) && text == "\n" {
            return Ok(());
        }
        // The editor misplaces the cursor if the terminal wraps an unfinished line, or if one is
        // written together with finished lines.
        let width = usize::from(crossterm::terminal::size()?.0).max(20) - 1;
        let wrapped = wrap(&text.replace('\t', "    "), &mut self.column, width);
        let (finished, unfinished) = wrapped.split_at(wrapped.rfind('\n').map_or(0, |at| at + 1));
        for piece in [finished, unfinished] {
            if !piece.is_empty() {
                self.above.write_all(piece.as_bytes()).await?;
            }
        }
        if !unfinished.is_empty() {
            self.above.flush().await?;
        }
        // This prints at once, and takes the prompt off the screen until it is set again.
        self.editor.flush()?;
        Ok(self.editor.update_prompt("> ")?)
    }

    pub async fn print_line(&mut self, text: &str) -> anyhow::Result<()> {
        let start = if self.column == 0 { "" } else { "\n" };
        let breaks_line = self.line_was_broken || self.column > 0;
        self.print(&format!("{start}{text}\n")).await?;
        self.line_was_broken = breaks_line;
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.editor.flush();
    }
}

/// Breaks text that starts at `column` into rows of at most `width`, between words if it can.
fn wrap(text: &str, column: &mut usize, width: usize) -> String {
    let mut wrapped = String::new();
    for word in text.split_inclusive([' ', '\n']) {
        let length = word.trim_end().width();
        let mut move_down = *column + length > width && length <= width;
        for c in word.chars() {
            let cells = c.width().unwrap_or(0);
            if c == '\n' || move_down || *column + cells > width {
                wrapped.push('\n');
                (*column, move_down) = (0, false);
                if c == '\n' || c == ' ' {
                    continue;
                }
            }
            wrapped.push(c);
            *column += cells;
        }
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words_and_never_pass_the_width() {
        for (start, text, expected, end) in [
            (0, "one two three", "one two \nthree", 5),
            (8, " next", " \nnext", 4),
            (0, "0123456789 a\n\n  b", "0123456789\na\n\n  b", 3),
            (2, "0123456789abc", "01234567\n89abc", 5),
            (1, "字字字字字字", "字字字字\n字字", 4),
        ] {
            let mut column = start;
            assert_eq!(wrap(text, &mut column, 10), expected);
            assert_eq!(column, end, "{text}");
        }
    }
}
