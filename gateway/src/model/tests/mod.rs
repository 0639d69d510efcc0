mod catalog;
mod decoding;
mod encoding;
