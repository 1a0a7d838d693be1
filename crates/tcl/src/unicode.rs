//! Tcl's character classes and one-to-one case mappings.

use unicode_general_category::{GeneralCategory as Category, get_general_category};

#[inline]
pub(crate) fn to_lower(character: char) -> char {
    if character.is_ascii() {
        return character.to_ascii_lowercase();
    }
    // Only the dotted capital I becomes several characters, of which the first is its simple form.
    character.to_lowercase().next().unwrap_or(character)
}

#[inline]
pub(crate) fn to_upper(character: char) -> char {
    match character {
        ..='\x7f' => character.to_ascii_uppercase(),
        // Greek letters with a subscript iota, whose full mappings expand to two characters.
        '\u{1f80}'..='\u{1faf}' => char::from_u32(character as u32 | 8).unwrap_or(character),
        '\u{1fb3}' => '\u{1fbc}',
        '\u{1fc3}' => '\u{1fcc}',
        '\u{1ff3}' => '\u{1ffc}',
        _ => {
            let mut upper = character.to_uppercase();
            upper.next().filter(|_| upper.len() == 0).unwrap_or(character)
        }
    }
}

pub(crate) fn to_title(character: char) -> char {
    match character {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not start words with them.
        '\u{10d0}'..='\u{10ff}' => character,
        _ => to_upper(character),
    }
}

#[inline]
pub(crate) fn is_alpha(character: char) -> bool {
    use Category::*;
    character.is_ascii_alphabetic()
        || !character.is_ascii()
            && matches!(
                get_general_category(character),
                UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter
            )
}

#[inline]
pub(crate) fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
        || !character.is_ascii() && get_general_category(character) == Category::DecimalNumber
}

pub(crate) fn is_alnum(character: char) -> bool {
    is_alpha(character) || is_digit(character)
}

pub(crate) fn is_word(character: char) -> bool {
    is_alnum(character) || get_general_category(character) == Category::ConnectorPunctuation
}

pub(crate) fn is_upper(character: char) -> bool {
    get_general_category(character) == Category::UppercaseLetter
}

pub(crate) fn is_lower(character: char) -> bool {
    get_general_category(character) == Category::LowercaseLetter
}

/// Returns whether `character` is whitespace. Tcl includes four zero-width characters.
#[inline]
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace()
        || matches!(character, '\u{180e}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
}

pub(crate) fn is_control(character: char) -> bool {
    use Category::*;
    matches!(get_general_category(character), Control | Format | PrivateUse)
}

pub(crate) fn is_punct(character: char) -> bool {
    get_general_category(character).abbreviation().starts_with('P')
}

pub(crate) fn is_graph(character: char) -> bool {
    !get_general_category(character).abbreviation().starts_with(['C', 'Z'])
}

pub(crate) fn is_print(character: char) -> bool {
    !get_general_category(character).abbreviation().starts_with('C')
}
