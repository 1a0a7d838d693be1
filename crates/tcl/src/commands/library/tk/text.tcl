# The text widget: multi-line text with marks and tags.
#
# A position is a character offset. The text always ends in a newline, which can't be deleted.

# The text buffer, and the conversion between indices and offsets.
oo::class create ::tk::Lines {
    superclass ::tk::Scrolled
    # `body` omits the final newline. `starts` caches the offsets of the line starts found so far.
    variable body length starts marks ranges

    constructor {args} {
        lassign {{} 0 0} body length starts
        next {*}$args
    }

    # Extends `starts` up to a line number or an offset.
    method Scan {line place} {
        while {[llength $starts] <= $line && [lindex $starts end] <= $place} {
            set at [string first \n $body [lindex $starts end]]
            if {$at < 0} break
            lappend starts [incr at]
        }
    }

    # Returns the 1-based line number and the 0-based column.
    method Position {place} {
        my Scan Inf $place
        if {$place > $length} {return [list [expr {[llength $starts] + 1}] 0]}
        set line [lsearch -integer -bisect $starts $place]
        list [expr {$line + 1}] [expr {$place - [lindex $starts $line]}]
    }

    method At {line character} {
        if {$line < 1} {return 0}
        my Scan $line Inf
        if {$line > [llength $starts]} {return [expr {$length + 1}]}
        set start [lindex $starts $line-1]
        set stop [expr {$line < [llength $starts] ? [lindex $starts $line] - 1 : $length}]
        expr {$character eq "end" ? $stop : [Clamp [expr {$start + $character}] $start $stop]}
    }

    method Place {index} {
        if {$index eq "end"} {return [expr {$length + 1}]}
        if {[dict exists $marks $index]} {return [dict get $marks $index place]}
        regexp {^(-?[^-+\s]*)(.*)$} $index -> base rest
        if {[regexp {^(-?\d+)\.(\d+|end)$} $base -> line character]} {
            set place [my At [scan $line %lld] [expr {$character eq "end" ? "end" : [scan $character %lld]}]]
        } elseif {$base eq "end" || [dict exists $marks $base]} {
            set place [my Place $base]
        } elseif {[regexp {^(.*)\.(first|last)$} $base -> tag side] && [dict exists $ranges $tag]} {
            set place [lindex [dict get $ranges $tag] [expr {$side eq "first" ? 0 : "end"}]]
            if {$place eq ""} {
                Fail [list LOOKUP TEXT_INDEX $tag] "text doesn't contain any characters tagged with \"$tag\""
            }
        } elseif {[string match @* $base]} {
            Unsupported "a text index by position"
        } else {
            Fail {TEXT BAD_INDEX} "bad text index \"$index\""
        }
        while {[string trim $rest] ne ""} {
            if {![regexp {^\s*(?:([-+])\s*(-?\d+))?\s*(?:(?:any|display)\s+)?([a-z]+)(.*)$} $rest -> sign count unit rest]} {
                Fail {TEXT BAD_INDEX} "bad text index \"$index\""
            }
            set units [expr {$sign eq "" ? {lineend linestart wordend wordstart} : {chars indices lines}}]
            set unit [::tcl::prefix match -error {} $units $unit]
            if {$unit eq ""} {Fail {TEXT BAD_INDEX} "bad text index \"$index\""}
            set place [my Moved $place $unit [expr {$sign eq "" ? 0 : [scan $count %lld] * "${sign}1"}]]
        }
        return $place
    }

    method Moved {place unit count} {
        if {$unit in {chars indices}} {return [Clamp [expr {$place + $count}] 0 [expr {$length + 1}]]}
        lassign [my Position $place] line character
        switch $unit {
            lines {my At [expr {max($line + $count, 1)}] $character}
            linestart {my At $line 0}
            lineend {my At $line end}
            wordstart {expr {$place < $length ? [string wordstart $body $place] : $place}}
            wordend {expr {$place < $length ? [string wordend $body $place] : $length + 1}}
        }
    }

    method index {index} {join [my Position [my Place $index]] .}

    method compare {index1 op index2} {
        set op [Choose "comparison operator" {< <= == >= > !=} $op]
        ::tcl::mathop::$op [my Place $index1] [my Place $index2]
    }

    method count {args} {
        if {[llength $args] < 2} {Usage "[my Field path] count ?-option value ...? index1 index2"}
        lassign [lmap index [lrange $args end-1 end] {my Place $index}] from to
        lmap option [expr {[llength $args] > 2 ? [lrange $args 0 end-2] : "-chars"}] {
            if {[Choose option {-chars -indices -lines} $option] eq "-lines"} {
                expr {[lindex [my Position $to] 0] - [lindex [my Position $from] 0]}
            } else {
                expr {$to - $from}
            }
        }
    }

    # Returns the offset range between two indices, or that of a single character.
    method Span {first last} {
        set from [my Place $first]
        list $from [expr {$last eq "" ? min($from, $length) + 1 : [my Place $last]}]
    }

    method get {index1 {index2 {}}} {
        lassign [my Span $index1 $index2] from to
        string cat [string range $body $from $to-1] [expr {$from <= $length && $to > $length ? "\n" : ""}]
    }

    method search {args} {
        set flags {}
        while {[string match -* [lindex $args 0]]} {
            set args [lassign $args flag]
            set flag [Choose switch {-- -all -backwards -count -exact -forwards -nocase -regexp} $flag]
            if {$flag eq "--"} break
            if {$flag eq "-count"} {set args [lassign $args counter]}
            lappend flags $flag
        }
        if {[llength $args] ni {2 3}} {Usage "[my Field path] search ?switches? pattern index ?stopIndex?"}
        lassign $args pattern start stop
        if {"-regexp" ni $flags} {set pattern ***=$pattern}
        set switches [lsearch -inline $flags -nocase]
        if {"-regexp" in $flags} {lappend switches -line}
        set start [my Place $start]
        set isBackwards [expr {"-backwards" in $flags}]
        # Without a stop it wraps around.
        if {$stop ne ""} {
            set stretches [expr {$isBackwards ? [list [my Place $stop] $start] : [list $start [my Place $stop]]}]
        } else {
            set stretches [expr {$isBackwards ? [list 0 $start $start Inf] : [list $start Inf 0 $start]}]
        }
        set groups [expr {[lindex [regexp -about $pattern] 0] + 1}]
        if {$isBackwards || "-all" in $flags} {lappend switches -all}
        set found {}
        foreach {from to} $stretches {
            set all [regexp -indices -inline -start $from {*}$switches -- $pattern $body]
            set matches [lmap [list match {*}[lrepeat [expr {$groups - 1}] _]] $all {
                if {[lindex $match 0] >= $to} break
                set match
            }]
            lappend found {*}[expr {$isBackwards ? [lreverse $matches] : $matches}]
            if {[llength $found] && "-all" ni $flags} break
        }
        if {"-all" ni $flags} {set found [lrange $found 0 0]}
        if {[info exists counter] && [llength $found]} {
            upvar 1 $counter counts
            set counts [lmap match $found {expr {[lindex $match 1] - [lindex $match 0] + 1}}]
        }
        lmap match $found {join [my Position [lindex $match 0]] .}
    }
}

oo::class create ::tk::Text {
    superclass ::tk::Lines
    # Keyed by tag, lowest priority first: `ranges` has its start and end offsets, and `styles` its options.
    variable o path body length starts marks ranges styles spans view moves isModified

    constructor {args} {
        set marks {insert {place 0 gravity right} current {place 0 gravity right}}
        lassign {{sel {}} {} {} 0 0} ranges styles view moves isModified
        next {*}$args
    }

    method Defaults {} {
        dict merge [next] {
            -exportselection 1 -font TkFixedFont -foreground {} -height 24 -insertbackground {}
            -insertwidth 2 -padx 0 -pady 0 -selectbackground {} -selectforeground {} -undo 0 -width 80
            -wrap char
        }
    }

    method Missing {} {list bbox debug dlineinfo dump image peer pendingsync scan sync window}

    method Restyle {} {
        unset -nocomplain spans
        next
    }

    method insert {index chars args} {
        set at [expr {min([my Place $index], $length)}]
        if {[my State] ne "normal"} return
        if {![llength $args]} {return [my Splice $at $at $chars]}
        foreach {chars tags} [list $chars {*}$args] {
            my Splice $at $at $chars
            set from $at
            incr at [string length $chars]
            foreach tag [dict keys $ranges] {my Mark $tag $from $at 0}
            foreach tag $tags {my Mark $tag $from $at 1}
        }
    }

    method delete {index1 {index2 {}}} {
        lassign [my Span $index1 $index2] from to
        if {$from >= $to || [my State] ne "normal"} return
        # Deleting whole lines to the end takes the newline before them, as the last one has to stay.
        if {$to > $length && $from > 0 && [string index $body $from-1] eq "\n"} {incr from -1}
        my Splice [expr {min($from, $length)}] [expr {min($to, $length)}] {}
    }

    method replace {index1 index2 chars args} {
        lassign [lmap place [my Span $index1 $index2] {expr {min($place, $length)}}] from to
        if {[my State] ne "normal"} return
        if {$from < $to} {my Splice $from $to {}}
        my insert [join [my Position $from] .] $chars {*}$args
    }

    method Splice {from to new} {
        if {$from == $to && $new eq ""} return
        if {$from == $length} {
            append body $new
        } else {
            set body [string range $body 0 $from-1]$new[string range $body $to end]
            set starts [lrange $starts 0 [lsearch -integer -bisect $starts $from]]
        }
        set shift [expr {[string length $new] - $to + $from}]
        incr length $shift
        dict for {name mark} $marks {
            set place [dict get $mark place]
            if {$place < $from} continue
            set stays [expr {$place <= $to && [dict get $mark gravity] eq "left"}]
            dict set marks $name place [expr {$stays ? $from : max($place, $to) + $shift}]
        }
        # New text has a tag only if it is inside one of the tag's ranges.
        foreach tag [dict keys $ranges] {
            if {![llength [dict get $ranges $tag]] || [lindex [dict get $ranges $tag] end] <= $from} continue
            set moved {}
            foreach {on off} [dict get $ranges $tag] {
                if {$on >= $from} {set on [expr {max($on, $to) + $shift}]}
                if {$off > $from} {set off [expr {$off > $to ? $off + $shift : $from}]}
                if {$on >= $off} continue
                if {[lindex $moved end] eq $on} {lset moved end $off} else {lappend moved $on $off}
            }
            dict set ranges $tag $moved
        }
        incr moves
        my Restyle
        Redraw
        my SetModified 1
    }

    method SetModified {flag} {
        if {$flag == $isModified} return
        set isModified $flag
        after idle [list ::tk::Announce $path <Modified>]
        return
    }

    method edit {option args} {
        switch [Subcommand "$path edit" {modified reset separator} {canredo canundo redo undo} $option] {
            modified {if {[llength $args]} {my SetModified [Bool {*}$args]} else {set isModified}}
        }
    }

    method see {index} {
        set view [Jolt $view [my Place $index]]
        Redraw
    }

    method MoveTo {fraction} {my see "1.0 + [expr {int($fraction * $length)}] chars"}

    method mark {option args} {
        switch [Subcommand "$path mark" {gravity names set unset} {next previous} $option] {
            names {return [dict keys $marks]}
            unset {set marks [dict remove $marks {*}[lsearch -all -inline -not -regexp $args {^(insert|current)$}]]}
            set {
                if {[llength $args] != 2} {Usage "$path mark set markName index"}
                lassign $args name index
                set place [my Place $index]
                if {![dict exists $marks $name]} {dict set marks $name gravity right}
                dict set marks $name place [expr {$name eq "insert" ? min($place, $length) : $place}]
                if {$name eq "insert"} {incr moves}
            }
            gravity {
                lassign $args name gravity
                if {![dict exists $marks $name]} {Fail [list LOOKUP TEXT_MARK $name] "there is no mark named \"$name\""}
                if {$gravity eq ""} {return [dict get $marks $name gravity]}
                dict set marks $name gravity [Choose "mark gravity" {left right} $gravity]
            }
        }
        Redraw
    }

    # Adds a tag to a range of characters, or removes it.
    method Mark {tag from to isOn} {
        if {![dict exists $ranges $tag]} {dict set ranges $tag {}}
        if {$from >= $to} return
        set places [dict get $ranges $tag]
        dict set ranges $tag {}
        set before [expr {[lsearch -integer -bisect $places [expr {$from - 1}]] + 1}]
        set through [expr {[lsearch -integer -bisect $places $to] + 1}]
        set new {}
        if {$before % 2 != $isOn} {lappend new $from}
        if {$through % 2 != $isOn} {lappend new $to}
        if {$before == [llength $places]} {
            lappend places {*}$new
        } else {
            set places [lreplace $places[set places {}] $before $through-1 {*}$new]
        }
        dict set ranges $tag $places
        if {$tag eq "sel"} {incr moves}
    }

    method tag {option args} {
        set choices {add cget configure delete lower names nextrange raise ranges remove}
        set option [Subcommand "$path tag" $choices {bind prevrange} $option]
        if {$option eq "names"} {return [my TagsAt {*}$args]}
        if {![llength $args]} {Usage "$path tag $option tagName ?arg ...?"}
        set args [lassign $args tag]
        set places [if {[dict exists $ranges $tag]} {dict get $ranges $tag}]
        switch $option {
            ranges {return [lmap place $places {join [my Position $place] .}]}
            nextrange {return [my NextRange $places {*}$args]}
            cget {return [dict get [my Style $tag] [my TagOption {*}$args]]}
            add - remove {
                unset places
                foreach {first last} $args {my Mark $tag {*}[my Span $first $last] [expr {$option eq "add"}]}
            }
            configure {
                set style [my Style $tag]
                foreach {name value} [Pairs $args] {dict set style [my TagOption $name] $value}
                my Pen $style
                dict set styles $tag $style
                dict set ranges $tag $places
            }
            delete {
                set ranges [dict merge {sel {}} [dict remove $ranges $tag {*}$args]]
                set styles [dict remove $styles $tag {*}$args]
            }
            lower - raise {
                set others [dict remove $ranges $tag]
                set at [expr {$option eq "raise" ? [dict size $others] : 0}]
                if {[llength $args]} {set at [expr {[lsearch -exact [dict keys $others] {*}$args] + ($option eq "raise")}]}
                set ranges [linsert $others [expr {2 * $at}] $tag $places]
            }
        }
        my Restyle
        Redraw
    }

    method TagsAt {{index {}}} {
        if {$index eq ""} {return [dict keys $ranges]}
        my Covering [my Place $index]
    }

    method Covering {place} {
        dict keys [dict filter $ranges script {_ places} {expr {[lsearch -integer -bisect $places $place] % 2 == 0}}]
    }

    method NextRange {places first {last end}} {
        set at [expr {([lsearch -integer -bisect $places [expr {[my Place $first] - 1}]] + 2) / 2 * 2}]
        if {$at >= [llength $places] || [lindex $places $at] >= [my Place $last]} return
        lmap place [lrange $places $at $at+1] {join [my Position $place] .}
    }

    method Style {tag} {
        if {[dict exists $styles $tag]} {return [dict get $styles $tag]}
        return {-background {} -font {} -foreground {} -overstrike {} -underline {}}
    }

    method TagOption {word} {
        set option [::tcl::prefix match -error {} [dict keys [my Style {}]] $word]
        if {$option eq ""} {Unsupported "the tag option \"$word\""}
        return $option
    }

    # Returns the style of a span, computed from the options of its tags.
    method Pen {style} {
        set style [dict merge [my Style {}] $style]
        set font [Font [dict get $style -font]]
        foreach {option field} {-underline is_underlined -overstrike is_struck} {
            if {[dict get $style $option] eq ""} continue
            if {$font eq ""} {set font [Font $o(-font)]}
            dict set font $field [Bool [dict get $style $option]]
        }
        list foreground [Color [dict get $style -foreground]] background [Color [dict get $style -background]] font $font
    }

    method Spans {} {
        set edges [concat {*}[lmap tag [dict keys $styles] {dict get $ranges $tag}]]
        set from 0
        lmap to [lsort -integer -unique $edges] {
            if {$to == 0} continue
            set tags [my Covering $from]
            if {![info exists pens($tags)]} {
                set pens($tags) [my Pen [concat {*}[lmap tag $tags {dict filter [my Style $tag] value ?*}]]]
            }
            set span [list length [expr {$to - $from}] {*}$pens($tags)]
            set from $to
            set span
        }
    }

    method OnEdit {isLive new from to} {
        set quiet $moves
        my Splice {*}[Difference $body $new]
        lassign [lmap place [list $from $to] {expr {min($place, $length)}}] from to
        dict set marks insert place $to
        dict set ranges sel [expr {$from < $to ? [list $from $to] : {}}]
        set moves $quiet
    }

    method Content {args} {
        if {![info exists spans]} {set spans [my Spans]}
        set range [lrange [dict get $ranges sel] 0 1]
        if {$range eq ""} {set range [lrepeat 2 [dict get $marks insert place]]}
        list text [list text $body wraps [expr {$o(-wrap) ne "none"}] spans $spans view $view \
            cursor [list serial $moves range $range]]
    }
}

::tk::PublishWidget text Text
