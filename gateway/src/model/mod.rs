//! Model providers. Their wire formats end here.

mod request;

pub use request::*;
