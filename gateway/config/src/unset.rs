//! Leaves settings that have their default value out of serialised output.

pub fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
