# Finding the boundaries of words. The variables tcl_wordchars and tcl_nonwordchars, if they are set,
# hold the patterns for a character of a word and for any other.

# Returns the indices of the first match from start on, or with "before" of the last that ends there.
proc ::tcl::FindWord {template text start {before 0}} {
    set classes {WORD {\w} OTHER {\W}}
    foreach {key variable} {WORD ::tcl_wordchars OTHER ::tcl_nonwordchars} {
        if {[info exists $variable]} {dict set classes $key [set $variable]}
    }
    if {$before} {
        set text [string range $text 0 $start]
        set start 0
    }
    set found {-1 -1}
    regexp -indices -start $start -- [string map $classes $template] $text -> found
    return $found
}

proc ::tcl_endOfWord {str start} {lindex [::tcl::FindWord {WORD(OTHER)} $str $start] 0}

proc ::tcl_startOfNextWord {str start} {lindex [::tcl::FindWord {OTHER(WORD)} $str $start] 0}

proc ::tcl_startOfPreviousWord {str start} {
    set before [string range [string range $str 0 $start] 0 end-[expr {[string index $str $start] ne ""}]]
    lindex [::tcl::FindWord {(WORD+)OTHER*$} $before end 1] 0
}

proc ::tcl_wordBreakAfter {str start} {lindex [::tcl::FindWord {(WORDOTHER|OTHERWORD)} $str $start] 1}

proc ::tcl_wordBreakBefore {str start} {lindex [::tcl::FindWord {^.*(WORDOTHER|OTHERWORD)} $str $start 1] 1}
