//! Takes a page's drawing instructions, and keeps the letters.

use hayro_interpret::font::{Glyph, GlyphRun, PositionedGlyph};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::kurbo::{BezPath, Point, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
};

use super::lines::{Letter, Lines};
use crate::error::Error;

/// A font's size in the units of its glyphs.
const EM: f64 = 1000.0;
/// A page that has a picture and fewer letters is likely a scan with a stamp on it.
const FEW_LETTERS: usize = 100;

#[derive(Default)]
pub struct TextDevice {
    lines: Lines,
    letters: usize,
    unknown_letters: usize,
    has_picture: bool,
    has_drawing: bool,
    /// Where the last run started, and its character codes.
    last_run: (Point, Vec<u32>),
}

impl TextDevice {
    pub fn finish(self) -> Result<String, Error> {
        if self.unknown_letters * 2 > self.letters {
            return Err(Error::UnknownLetters);
        }
        match self.lines.finish() {
            Ok(text) if self.has_picture && self.letters < FEW_LETTERS => {
                Ok(text + "[A picture on this page is not read.]\n")
            }
            Err(_) if self.has_picture || self.has_drawing => Err(Error::Scanned),
            other => other,
        }
    }
}

impl<'a> Device<'a> for TextDevice {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        // The glyphs of a font that replaces a missing one are each stretched to their stated width.
        let stretch = |glyph: &PositionedGlyph| glyph.transform().determinant();
        let is_stretched = run
            .glyphs()
            .windows(2)
            .any(|it| stretch(&it[0]) != stretch(&it[1]));
        for (index, glyph) in run.glyphs().iter().enumerate() {
            let transform = props.transform * glyph.transform();
            let origin = transform * Point::ZERO;
            let scaled = |x, y| transform * Point::new(x, y) - origin;
            let size = scaled(0.0, EM).length();
            if index == 0 {
                let codes = run.glyphs().iter().map(|it| it.char_code()).collect();
                let (last_origin, last_codes) =
                    std::mem::replace(&mut self.last_run, (origin, codes));
                // Outlined and emboldened text is drawn twice.
                if last_origin.distance(origin) < size / 12.0 && last_codes == self.last_run.1 {
                    return;
                }
            }
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let (forward, share): (Vec2, f64) = match run.writing_mode() {
                WritingMode::Horizontal => {
                    (scaled(EM, 0.0), width.map_or(0.5, |it| f64::from(it) / EM))
                }
                WritingMode::Vertical => (scaled(0.0, -EM), 1.0),
            };
            let text = match glyph.as_unicode() {
                // Word's bullet, which is in the private range of the Symbol font.
                Some(BfString::Char('\u{F0B7}')) => "•".to_owned(),
                Some(BfString::Char(letter)) => letter.to_string(),
                Some(BfString::String(letters)) => letters,
                None => {
                    self.unknown_letters += 1;
                    char::REPLACEMENT_CHARACTER.to_string()
                }
            };
            self.letters += 1;
            self.lines.add(Letter {
                text,
                origin,
                direction: forward.normalize(),
                width: share * if is_stretched { size } else { forward.length() },
                size,
            });
        }
    }

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_picture = true;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.has_drawing = true;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_clip(&mut self) {}

    fn pop_transparency_group(&mut self) {}
}
