//! Suggestions for mistyped names.

/// The maximum length of any name, in bytes.
const MAX_NAME_LENGTH: usize = 255;

/// Returns the first of the `known` names with the smallest edit distance to `word`, if that is at
/// most a third of the length of `word`, rounded up.
pub fn find_closest_name<T: AsRef<str>>(
    word: &str,
    known: impl IntoIterator<Item = T>,
) -> Option<T> {
    if word.len() > MAX_NAME_LENGTH {
        return None;
    }
    let (word, max_distance) = (word.to_lowercase(), word.chars().count().div_ceil(3));
    let measure = |name: T| (strsim::osa_distance(&word, &name.as_ref().to_lowercase()), name);
    let close = known.into_iter().map(measure).filter(|(distance, _)| *distance <= max_distance);
    close.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::find_closest_name;

    #[test]
    fn a_typo_is_corrected_and_an_unrelated_name_is_not() {
        let known = ["alpha", "beta", "db1", "db12"];
        assert_eq!(find_closest_name("Btea", known), Some("beta"));
        assert_eq!(find_closest_name("db2", known), Some("db1"));
        assert_eq!(find_closest_name("printer", known), None);
        assert_eq!(find_closest_name(&"a".repeat(1 << 20), known), None);
    }
}
