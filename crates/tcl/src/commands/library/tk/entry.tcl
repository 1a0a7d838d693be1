# The entry widget: a single line of editable text.

oo::class create ::tk::Entry {
    superclass ::tk::Widget
    # The selection is the range from `first` up to `last`. `moves` counts the script's changes to it.
    variable o path text cursor first last moves

    constructor {args} {
        lassign {{} 0 0 0 0} text cursor first last moves
        next {*}$args
    }

    method Defaults {} {
        dict merge [next] {
            -disabledbackground {} -disabledforeground {} -exportselection 1 -font {} -foreground {}
            -insertbackground {} -insertwidth 2 -invalidcommand {} -justify left -readonlybackground {}
            -selectbackground {} -selectforeground {} -show {} -state normal -textvariable {}
            -validate none -validatecommand {} -width 20 -xscrollcommand {}
        }
    }

    method Missing {} {list bbox scan}

    method Held {option} {set text}

    method Follow {option value} {
        set text $value
        set length [string length $text]
        foreach name {cursor first last} {set $name [expr {min([set $name], $length)}]}
    }

    method get {} {set text}

    method index {string} {
        if {[string is entier -strict $string]} {return [Clamp $string 0 [string length $text]]}
        if {[string match sel.* $string] && $first == $last} {
            Fail {ENTRY NO_SELECTION} "selection isn't in widget $path"
        }
        switch -- $string {
            e - en - end {string length $text}
            insert {set cursor}
            anchor - sel.first {set first}
            sel.last {set last}
            default {Fail {ENTRY BAD_INDEX} "bad entry index \"$string\""}
        }
    }

    method insert {index text} {
        set at [my index $index]
        my Splice $at $at $text
    }

    method delete {firstIndex {lastIndex {}}} {
        set from [my index $firstIndex]
        set to [my index [expr {$lastIndex eq "" ? $from + 1 : $lastIndex}]]
        if {$from < $to} {my Splice $from $to {}}
    }

    method Splice {from to new} {
        set whole [string range $text 0 $from-1]$new[string range $text $to end]
        if {[my State] ne "normal" || ![my Accepts key $whole]} return
        foreach name {cursor first last} {
            set at [set $name]
            if {$at >= $from} {set $name [expr {max($at, $to) - $to + $from + [string length $new]}]}
        }
        incr moves
        my Store -textvariable $whole
        return
    }

    method icursor {pos} {
        set cursor [my index $pos]
        incr moves
        Redraw
    }

    method selection {option args} {
        set missing {adjust from to}
        switch [Subcommand "$path selection" {clear present range} $missing $option] {
            present {return [expr {$first < $last}]}
            clear {set last $first}
            range {
                if {[llength $args] != 2} {Usage "$path selection range start end"}
                lassign [lmap index $args {my index $index}] first last
            }
        }
        incr moves
        Redraw
    }

    method xview {args} {if {![llength $args]} {list 0.0 1.0}}

    method validate {} {my Validate forced $text}

    method Accepts {cause new} {
        set causes [dict get {
            all {key focusin focusout} focus {focusin focusout} focusin focusin focusout focusout
            key key none {}
        } $o(-validate)]
        expr {$cause ni $causes || [my Validate $cause $new]}
    }

    method Validate {cause new} {
        if {$o(-validatecommand) eq ""} {return 1}
        lassign [Difference $text $new] from to added
        set isKey [expr {$cause eq "key"}]
        set changed [if {$added eq ""} {string range $text $from $to-1} else {set added}]
        set fields [list %d [expr {$isKey ? $added ne "" : -1}] %i [expr {$isKey ? $from : -1}] \
            %P $new %s $text %S $changed %v $o(-validate) %V $cause %W $path]
        if {[Bool [uplevel #0 [Substitute $o(-validatecommand) $fields]]]} {return 1}
        uplevel #0 [Substitute $o(-invalidcommand) $fields]
        return 0
    }

    method OnEdit {isLive new from to} {
        if {$new ne $text && ![my Accepts key $new]} return
        lassign [list $from $to $to] first last cursor
        if {$new ne $text} {my Store -textvariable $new} else {my Follow -textvariable $new}
    }

    method Listeners {} {
        expr {$o(-validate) in {none key} ? [next] : [linsert [next] end ValidatedEntry]}
    }

    method OnSignal {event} {
        set type [dict get $event type]
        if {$type in {FocusIn FocusOut}} {my Accepts [string tolower $type] $text}
        next $event
    }

    # A secret is never sent back to a browser.
    method Content {args} {
        set isSecret [expr {$o(-show) ne ""}]
        set range [expr {$first < $last ? [list $first $last] : [list $cursor $cursor]}]
        list entry [list is_secret $isSecret is_read_only [expr {[my State] eq "readonly"}] \
            text [if {$isSecret} {string repeat * [string length $text]} else {set text}] \
            cursor [list serial $moves range $range]]
    }
}

namespace eval ::tk {
    # Returns the single replacement that turns one string into another: start, end and inserted text.
    proc Difference {old new} {
        set from [CommonStart $old $new]
        set same [CommonStart {*}[lmap text [list $old $new] {string reverse [string range $text $from end]}]]
        list $from [expr {[string length $old] - $same}] [string range $new $from end-$same]
    }

    proc CommonStart {one other} {
        set low 0
        set high [expr {min([string length $one], [string length $other])}]
        while {$low < $high} {
            set middle [expr {($low + $high + 1) / 2}]
            if {[string equal -length $middle $one $other]} {set low $middle} else {set high [expr {$middle - 1}]}
        }
        return $low
    }

    # These bindings run no script. They make the console report the events that trigger validation.
    Bind ValidatedEntry <FocusIn> #
    Bind ValidatedEntry <FocusOut> #

    PublishWidget entry Entry TEntry
}
