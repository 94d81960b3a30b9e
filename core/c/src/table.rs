//! Ids for values that C cannot be trusted to use only once. The library supplies the entries.

/// One place in a table.
pub struct Entry<T> {
    generation: u32,
    value: Option<T>,
}

impl<T> Entry<T> {
    /// A free place.
    pub const UNUSED: Self = Self { generation: 0, value: None };
}

/// Keeps a value, and returns an id that is not 0. A full table gives the value back.
pub fn insert<T>(table: &mut [Entry<T>], value: T) -> Result<u64, T> {
    let Some((entry, place)) = table.iter_mut().zip(1u32..).find(|(it, _)| it.value.is_none())
    else {
        return Err(value);
    };
    *entry = Entry { generation: entry.generation.wrapping_add(1), value: Some(value) };
    Ok(u64::from(entry.generation) << 32 | u64::from(place))
}

/// The place of the value with this id, which is empty if that has been taken.
pub fn find<T>(table: &mut [Entry<T>], id: u64) -> Option<&mut Option<T>> {
    let entry = table.get_mut(crate::calls::index(id))?;
    (entry.generation == (id >> 32) as u32).then_some(&mut entry.value)
}
