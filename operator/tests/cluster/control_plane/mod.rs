//! What needs only an API server and its controllers. Each test has an operator of its own, under
//! the service account of a release that watches one namespace.

mod bad_input;
mod fixture;
mod objects;
mod process;
