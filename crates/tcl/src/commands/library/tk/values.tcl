# The value types of options. Each procedure validates one, and returns its snapshot representation.

namespace eval ::tk {
    # The options of each named font.
    variable fonts {
        TkDefaultFont {} TkTextFont {} TkMenuFont {} TkIconFont {} TkTooltipFont {}
        TkFixedFont {-family monospace} TkHeadingFont {-weight bold} TkCaptionFont {-weight bold}
        TkSmallCaptionFont {-size 9}
    }
    variable lastFont 0

    proc Any {value} {return $value}

    proc Int {value} {
        if {![string is entier -strict $value]} {Fail {VALUE NUMBER} "expected integer but got \"$value\""}
        expr {$value + 0}
    }

    proc Real {value} {
        if {![string is double -strict $value] || !($value > -Inf && $value < Inf)} {
            Fail {VALUE NUMBER} "expected floating-point number but got \"$value\""
        }
        expr {double($value)}
    }

    proc Bool {value} {
        if {[string is double -strict $value]} {return [expr {$value != 0}]}
        if {![string is boolean -strict $value]} {
            Fail {VALUE BOOLEAN} "expected boolean value but got \"$value\""
        }
        string is true $value
    }

    proc Distance {value} {
        if {[string is double -strict $value]} {return [Real $value]}
        if {![regexp {^(.*?)\s*([cimp])\s*$} $value -> number unit] || ![string is double -strict $number]} {
            Fail {VALUE PIXELS} "bad screen distance \"$value\""
        }
        expr {[Real $number] * 96 / [dict get {i 1 c 2.54 m 25.4 p 72} $unit]}
    }

    proc Pixels {value} {expr {round([Clamp [Distance $value] 0 10000])}}

    # Returns the leading and trailing padding.
    proc Pad {value} {
        if {[llength $value] ni {1 2}} {Fail {VALUE PADDING} "wrong number of parts to pad specification"}
        list [Pixels [lindex $value 0]] [Pixels [lindex $value end]]
    }

    # Left, top, right and bottom.
    proc Padding {value} {
        if {[llength $value] > 4} {Fail {VALUE PADDING} "Wrong #elements in padding spec"}
        set sides [lmap side $value {Pixels $side}]
        lmap at [lindex {{} {0 0 0 0} {0 1 0 1} {0 1 2 1} {0 1 2 3}} [llength $sides]] {lindex $sides $at}
    }

    # Returns the horizontal and vertical alignment.
    proc Anchor {value} {
        dict get {
            n {center start} ne {end start} e {end center} se {end end} s {center end}
            sw {start end} w {start center} nw {start start} center {center center}
        } [Choose anchor {n ne e se s sw w nw center} $value]
    }

    proc Justify {value} {
        dict get {left start right end center center} [Choose justification {left right center} $value]
    }

    # An empty value selects the default of the console's theme.
    proc Color {value} {
        if {$value eq ""} return
        if {[regexp {^#((?:[[:xdigit:]]{3}){1,4})$} $value -> digits]} {
            set each [expr {[string length $digits] / 3}]
            return [scan [join [lmap part [regexp -all -inline ".{$each}" $digits] {
                string range $part$part 0 1
            }] ""] %x]
        }
        set color [NamedColor [string map {{ } {} grey gray} [string tolower $value]]]
        if {$color eq ""} {Fail [list LOOKUP COLOR $value] "unknown color name \"$value\""}
        return $color
    }

    proc FontOptions {value} {
        variable fonts
        set options {-family sans-serif -size 0 -weight normal -slant roman -underline 0 -overstrike 0}
        if {[dict exists $fonts $value]} {
            set given [dict get $fonts $value]
        } elseif {[string match {-* *} $value]} {
            set given [Pairs $value]
        } else {
            set styles [lassign $value family size]
            set given [list -family $family -size [expr {$size eq "" ? 0 : $size}]]
            foreach style [concat {*}$styles] {
                switch -- $style {
                    normal - bold {lappend given -weight $style}
                    roman - italic {lappend given -slant $style}
                    underline - overstrike {lappend given -$style 1}
                    default {Fail [list LOOKUP FONT_STYLE $style] "unknown font style \"$style\""}
                }
            }
        }
        foreach {option setting} $given {
            set option [Choose option [dict keys $options] $option]
            dict set options $option [switch -- $option {
                -family {set setting}
                -size {Int $setting}
                -weight {Choose "-weight value" {normal bold} $setting}
                -slant {Choose "-slant value" {roman italic} $setting}
                default {Bool $setting}
            }]
        }
        return $options
    }

    # A font may not be installed, so a family maps to one of three generic families.
    proc Font {value} {
        if {$value eq ""} return
        set options [FontOptions $value]
        set size [dict get $options -size]
        list family [switch -regexp -nocase -- [dict get $options -family] {
            courier|mono|fixed|consol|menlo|monaco {string cat mono}
            sans {string cat sans}
            times|serif|georgia|roman {string cat serif}
            default {string cat sans}
        }] size [expr {$size ? min($size < 0 ? -$size : round($size * 4 / 3.0), 1000) : ""}] \
            is_bold [expr {[dict get $options -weight] eq "bold"}] \
            is_italic [expr {[dict get $options -slant] eq "italic"}] \
            is_underlined [dict get $options -underline] is_struck [dict get $options -overstrike]
    }

    PublishFamily font {measure metrics}
}

namespace eval ::tk::font {
    proc Named {name} {
        if {![dict exists $::tk::fonts $name]} {
            Fail [list LOOKUP FONT $name] "named font \"$name\" doesn't exist"
        }
        FontOptions $name
    }

    proc actual {font {option {}}} {
        set options [FontOptions $font]
        if {$option eq ""} {return $options}
        dict get $options [Choose option [dict keys $options] $option]
    }

    proc configure {fontname args} {
        set options [Named $fontname]
        if {[llength $args] < 2} {return [actual $fontname {*}$args]}
        dict set ::tk::fonts $fontname [FontOptions [concat $options $args]]
        foreach {_ it} [array get ::tk::widgets] {$it Restyle}
        Stale
    }

    proc create {args} {
        if {![llength $args] || [string match -* [lindex $args 0]]} {
            set name font[incr ::tk::lastFont]
        } else {
            set args [lassign $args name]
        }
        if {[dict exists $::tk::fonts $name]} {Fail {FONT EXISTS} "named font \"$name\" already exists"}
        dict set ::tk::fonts $name [FontOptions [list -size 0 {*}$args]]
        return $name
    }

    proc delete {fontname args} {
        foreach name [list $fontname {*}$args] {
            Named $name
            dict unset ::tk::fonts $name
        }
    }

    proc families {} {list sans-serif serif monospace}

    proc names {} {dict keys $::tk::fonts}
}
