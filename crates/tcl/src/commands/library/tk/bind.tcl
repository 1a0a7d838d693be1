# Bindings, and the events that fire them.
#
# An event is a dictionary. Its `type` is one of Tk's, or a virtual event's name in angle brackets.

namespace eval ::tk {
    # Keyed by tag, then by the list of type, detail, modifiers and click count: the binding's script.
    variable bindings
    # Maps a modifier's Tk name to its bit in an event's state.
    variable modifiers {Control 4 Shift 1 Alt 8 B1 256 B2 512 B3 1024}
    variable gestures {
        ButtonPress press ButtonRelease release Motion motion Enter enter Leave leave
        KeyPress keydown KeyRelease keyup FocusIn focus FocusOut blur
    }
    # Maps DOM key names to keysyms. Letters, digits and function keys have the same name in Tk.
    variable keysyms {
        Enter Return Escape Escape Tab Tab Backspace BackSpace Delete Delete Insert Insert Home Home
        End End PageUp Prior PageDown Next ArrowLeft Left ArrowRight Right ArrowUp Up ArrowDown Down
        Shift Shift_L Control Control_L Alt Alt_L { } space ! exclam \" quotedbl # numbersign $ dollar
        % percent & ampersand ' apostrophe ( parenleft ) parenright * asterisk + plus , comma - minus
        . period / slash : colon ; semicolon < less = equal > greater ? question @ at [ bracketleft
        \\ backslash ] bracketright ^ asciicircum _ underscore ` grave \{ braceleft | bar
        \} braceright ~ asciitilde NumpadEnter KP_Enter
    }

    proc Pattern {sequence} {
        variable modifiers; variable gestures; variable keysyms
        if {[regexp {^<(<[^<>]+>)>$} $sequence -> name]} {return [list $name {} 0 1]}
        if {[string length $sequence] == 1} {return [list KeyPress [Keysym $sequence] 0 1]}
        if {![regexp {^<([^<>]+)>$} $sequence -> fields]} {Unsupported "the sequence \"$sequence\""}
        lassign {{} {} 0 1} type detail held count
        set aliases {
            Button ButtonPress Key KeyPress Button1 B1 Button2 B2 Button3 B3 Command Control Meta Alt
            Mod1 Alt Option Alt
        }
        foreach field [regexp -all -inline {[^-\s]+} $fields] {
            if {[dict exists $aliases $field]} {set field [dict get $aliases $field]}
            if {[dict exists $modifiers $field]} {
                set held [expr {$held | [dict get $modifiers $field]}]
            } elseif {$field in {Any Double Triple}} {
                set count [expr {max($count, [lsearch {{} Any Double Triple} $field])}]
            } elseif {[dict exists $gestures $field] || $field eq "Destroy"} {
                set type $field
            } elseif {[regexp {^([[:alnum:]]|F\d\d?)$} $field] || $field in [dict values $keysyms]} {
                set detail $field
            } elseif {$field in {Activate Configure Deactivate Expose Map MouseWheel Unmap Visibility}} {
                Unsupported "the event \"$sequence\""
            } else {
                Fail [list LOOKUP KEYSYM $field] "bad event type or keysym \"$field\""
            }
        }
        if {$type eq ""} {
            if {$detail eq ""} {Fail {EVENT UNMODIFIABLE} "no event type or button # or keysym"}
            set type [expr {[string match {[1-5]} $detail] ? "ButtonPress" : "KeyPress"}]
        }
        list $type $detail $held $count
    }

    proc Sequence {pattern} {
        variable modifiers
        lassign $pattern type detail held count
        if {$type eq "KeyPress" && !$held && [string length $detail] == 1} {return $detail}
        set names [dict keys [dict filter $modifiers script {_ bit} {expr {$held & $bit}}]]
        set type [string map {ButtonPress Button KeyPress Key} $type]
        return <[join [list {*}[lindex {{} {} Double Triple} $count] {*}$names $type {*}$detail] -]>
    }

    proc Keysym {key} {
        variable keysyms
        if {[dict exists $keysyms $key]} {dict get $keysyms $key} else {set key}
    }

    proc Bindings {tag} {
        variable bindings
        if {[info exists bindings($tag)]} {set bindings($tag)}
    }

    proc Bind {tag args} {
        variable bindings
        if {![llength $args]} {return [lmap pattern [lreverse [dict keys [Bindings $tag]]] {Sequence $pattern}]}
        lassign $args sequence script
        set pattern [Pattern $sequence]
        set old [if {[dict exists [Bindings $tag] $pattern]} {dict get $bindings($tag) $pattern}]
        if {[llength $args] == 1} {return $old}
        if {[string index $script 0] eq "+"} {
            set script [string range $script 1 end]
            if {$old ne ""} {set script $old\n$script}
        }
        if {$script eq ""} {dict unset bindings($tag) $pattern} else {dict set bindings($tag) $pattern $script}
        Stale
    }

    proc BindCommand {args} {
        if {[llength $args] ni {1 2 3}} {Usage "bind window ?pattern? ?command?"}
        if {[string match .* [lindex $args 0]]} {Find [lindex $args 0]}
        Bind {*}$args
    }

    proc BindTags {path args} {
        set it [Find $path]
        if {[llength $args]} {
            $it Field tags [lrange [lindex $args 0] 0 end]
            return [Stale]
        }
        if {[llength [$it Field tags]]} {return [$it Field tags]}
        set toplevel [ToplevelOf $path]
        list $path [$it Field class] {*}[if {$toplevel ne $path} {list $toplevel}] all
    }

    # Returns the snapshot fields that list the events the console must report for the tags' bindings.
    proc Wants {tags} {
        variable gestures
        lassign {} wants shortcuts
        foreach tag $tags {
            foreach pattern [dict keys [Bindings $tag]] {
                lassign $pattern type detail held
                if {![dict exists $gestures $type]} continue
                lappend wants [expr {$type eq "Motion" && $held >= 256 ? "drag" : [dict get $gestures $type]}]
                if {$type eq "KeyPress" && $held & 12} {lappend shortcuts [string tolower $detail]}
            }
        }
        list wants [lsort -unique $wants] shortcuts $shortcuts
    }

    # Converts a signal from the console to an event.
    proc Event {gesture detail held count x y item} {
        variable gestures
        set gesture [string map {drag motion} [string tolower $gesture]]
        set type [lindex [dict keys [dict filter $gestures value $gesture]] 0]
        set character {}
        if {[string match Key* $type]} {
            set character [if {[string length $detail] == 1} {set detail} else {
                dict get [dict merge [list $detail {}] {Enter \r Tab \t Backspace \b Escape \x1b}] $detail
            }]
            set detail [Keysym $detail]
        }
        dict create type $type detail $detail held $held count $count x $x y $y item $item character $character
    }

    # Returns the script of the most specific binding that matches an event.
    proc Closest {tag event} {
        lassign {-1 {}} best found
        dict for {pattern script} [Bindings $tag] {
            lassign $pattern type detail held count
            if {$type ne [dict get $event type] || $detail ni [list {} [dict get $event detail]]} continue
            if {$held & ~[dict get $event held] || $count > max([dict get $event count], 1)} continue
            set fit [expr {100 * ($detail ne "") + 10 * $count + [regexp -all 1 [format %b $held]]}]
            if {$fit >= $best} {lassign [list $fit $script] best found}
        }
        return $found
    }

    proc Fire {path tags event} {
        set event [dict merge {detail {} held 0 count 1 x 0 y 0 character {} data {}} $event]
        set fields [list %W $path]
        foreach {field key} {%x x %y y %X x %Y y %K detail %b detail %A character %s held %d data} {
            lappend fields $field [dict get $event $key]
        }
        foreach tag $tags {
            set script [Closest $tag $event]
            if {$script eq ""} continue
            try {uplevel #0 [Substitute $script $fields]} on break {} break on continue {} {} on return {} {}
            if {![Exists $path]} break
        }
    }

    proc Announce {path type} {
        if {[Exists $path]} {Fire $path [BindTags $path] [list type $type]}
    }

    # Backslash quoting keeps a value one word, even inside double quotes, where braces would not.
    proc Substitute {script fields} {
        string map [dict map {field value} [list {*}$fields %% %] {
            if {$value eq ""} {list {}} else {
                string map {\n \\n \r \\r} [regsub -all {[][{}\\$"; \t\v\f]|^#} $value {\\&}]
            }
        }] $script
    }

    Publish bind BindCommand
    Publish bindtags BindTags
    PublishFamily event {add delete info}
}

proc ::tk::event::generate {window event args} {
    lassign [Pattern $event] type detail held count
    set fired [dict create type $type detail $detail held $held count $count]
    set when now
    foreach {option value} [Pairs $args] {
        set option [Choose option {-data -when -x -y} $option]
        if {$option eq "-when"} {set when $value} else {dict set fired [string range $option 1 end] $value}
    }
    set fire [list ::tk::Fire $window [BindTags $window] $fired]
    if {$when eq "now"} {Background $fire} else {after 0 $fire}
    return
}
