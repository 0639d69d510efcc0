mod catalog;
mod decoding;
mod encoding;
mod phrases;
