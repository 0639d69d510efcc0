//! What the black-box tests run on: real processes, and a scripted model.
