//! The short names of time zones that `clock scan` knows, such as `EST` and the military letters.

use super::Int;

/// Minutes ahead of UTC, and the names for that.
const ZONES: &[(i16, &str)] = &[
    (-720, "idlw"),
    (-660, "nt"),
    (-600, "hst cat ahst"),
    (-540, "yst hdt"),
    (-480, "pst ydt"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "est cdt"),
    (-240, "ast edt"),
    (-210, "nst nft"),
    (-180, "adt"),
    (-150, "ndt"),
    (-120, "at"),
    (-60, "wat"),
    (0, "gmt ut utc uct wet z"),
    (60, "bst cet met mewt swt fwt"),
    (120, "cest mest sst fst eet"),
    (180, "eest bt"),
    (210, "it"),
    (240, "zp4"),
    (300, "zp5"),
    (330, "ist"),
    (360, "zp6"),
    (420, "wast"),
    (450, "jt"),
    (480, "wadt cct"),
    (540, "jst kst"),
    (570, "cast"),
    (600, "kdt east gst"),
    (630, "cadt"),
    (660, "eadt"),
    (720, "nzt nzst idle"),
    (780, "nzdt"),
];

/// Returns the UTC offset in seconds of the lowercase abbreviation `name`.
pub fn find_zone_offset(name: &str) -> Option<Int> {
    let listed = ZONES.iter().find(|(_, names)| names.split(' ').any(|each| each == name));
    let hours = |letters: &str| {
        letters.find(name).filter(|_| name.len() == 1).map(|index| index as Int + 1)
    };
    let military = || hours("abcdefghiklm").or_else(|| hours("nopqrstuvwxy").map(|hours| -hours));
    listed.map(|zone| Int::from(zone.0) * 60).or_else(|| military().map(|hours| hours * 3600))
}
