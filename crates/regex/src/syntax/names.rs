//! POSIX's names for characters, as in `[[.comma.]]`.

/// Runs of consecutive characters: the first code and the names. Commas separate synonyms.
const RUNS: [(u8, &str); 4] = [
    (
        0,
        "NUL SOH STX ETX EOT ENQ ACK BEL,alert BS,backspace HT,tab LF,newline VT,vertical-tab \
         FF,form-feed CR,carriage-return SO SI DLE DC1 DC2 DC3 DC4 NAK SYN ETB CAN EM SUB ESC \
         IS4,FS IS3,GS IS2,RS IS1,US space exclamation-mark quotation-mark number-sign dollar-sign \
         percent-sign ampersand apostrophe left-parenthesis right-parenthesis asterisk plus-sign \
         comma hyphen,hyphen-minus period,full-stop slash,solidus zero one two three four five six \
         seven eight nine colon semicolon less-than-sign equals-sign greater-than-sign \
         question-mark commercial-at",
    ),
    (
        b'[',
        "left-square-bracket backslash,reverse-solidus right-square-bracket \
         circumflex,circumflex-accent underscore,low-line grave-accent",
    ),
    (b'{', "left-brace,left-curly-bracket vertical-line right-brace,right-curly-bracket tilde"),
    (0x7F, "DEL"),
];

pub fn find_character_by_name(name: &str) -> Option<char> {
    wayfare_engine::meter::work(1000);
    RUNS.iter().find_map(|(first, names)| {
        let offset = names.split(' ').position(|names| names.split(',').any(|one| one == name))?;
        Some(char::from(first + offset as u8))
    })
}
