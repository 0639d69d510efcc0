mod catalog;
mod decoding;
mod encoding;
mod wording;
