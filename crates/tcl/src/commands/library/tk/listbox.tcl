# The listbox widget.

oo::class create ::tk::Listbox {
    superclass ::tk::Scrolled
    # The keys of `selected` are item indices.
    variable o path items selected active view

    constructor {args} {
        lassign {{} {} 0 {}} items selected active view
        next {*}$args
    }

    method Defaults {} {
        dict merge [next] {
            -activestyle dotbox -disabledforeground {} -exportselection 1 -font {} -foreground {}
            -height 10 -justify left -listvariable {} -selectbackground {} -selectforeground {}
            -selectmode browse -width 20
        }
    }

    method Missing {} {list bbox itemcget itemconfigure nearest scan}

    method Held {option} {set items}

    method Follow {option value} {
        if {![string is list $value]} {
            uplevel #0 [list ::set $o($option) $items]
            Fail {VALUE LIST} "invalid listvar value"
        }
        set count [llength $value]
        if {$count < [llength $items]} {set selected [dict filter $selected script {at _} {expr {$at < $count}}]}
        set items $value
    }

    # Resolves an index expression to an item's numeric index.
    method Item {index} {expr {$index eq "end" ? [llength $items] - 1 : [my index $index]}}

    method index {index} {
        if {[string is entier -strict $index]} {return [Int $index]}
        if {[string match @* $index]} {Unsupported "a listbox index by position"}
        switch -- $index {
            end {llength $items}
            active - anchor {set active}
            default {
                Fail {VALUE LISTBOX_INDEX} \
                    "bad listbox index \"$index\": must be active, anchor, end, @x,y, or a number"
            }
        }
    }

    method size {} {llength $items}

    method get {firstIndex {lastIndex {}}} {
        if {$lastIndex eq ""} {return [lindex $items [my Item $firstIndex]]}
        lrange $items [my Item $firstIndex] [my Item $lastIndex]
    }

    method insert {index args} {
        set at [Clamp [my index $index] 0 [llength $items]]
        my Splice $at $at $args
    }

    method delete {firstIndex {lastIndex {}}} {
        lassign [my Span $firstIndex $lastIndex] from to
        if {$from < $to} {my Splice $from $to {}}
    }

    # Returns a half-open range of item indices.
    method Span {first last} {
        if {$last eq ""} {set last $first}
        list [expr {max([my Item $first], 0)}] [expr {min([my Item $last] + 1, [llength $items])}]
    }

    method Splice {from to new} {
        if {[my State] ne "normal"} return
        if {$from == [llength $items]} {
            lappend items {*}$new
        } else {
            set shift [expr {[llength $new] - $to + $from}]
            set selected [concat {*}[lmap at [dict keys $selected] {
                if {$at < $from} {list $at {}} elseif {$at >= $to} {list [incr at $shift] {}} else continue
            }]]
            if {$active >= $from} {set active [expr {max($active + $shift, $from)}]}
            set items [lreplace $items $from $to-1 {*}$new]
        }
        set active [Clamp $active 0 [expr {[llength $items] - 1}]]
        my Store -listvariable $items
        return
    }

    method curselection {} {lsort -integer [dict keys $selected]}

    method selection {option first {last {}}} {
        lassign [my Span $first $last] from to
        set option [Choose option {anchor clear includes set} $option]
        if {$option eq "includes"} {return [dict exists $selected [my Item $first]]}
        if {[my State] ne "normal"} return
        switch $option {
            anchor {my activate $first}
            clear {set selected [dict filter $selected script {at _} {expr {$at < $from || $at >= $to}}]}
            set {for {} {$from < $to} {incr from} {dict set selected $from {}}}
        }
        Redraw
    }

    method activate {index} {
        set active [Clamp [my Item $index] 0 [expr {[llength $items] - 1}]]
        return
    }

    method see {index} {
        set view [Jolt $view [Clamp [my Item $index] 0 [llength $items]]]
        Redraw
    }

    method MoveTo {fraction} {my see [expr {int($fraction * [llength $items])}]}

    method IsMultiple {} {expr {$o(-selectmode) in {extended multiple}}}

    method OnSelect {isLive chosen} {
        set before $selected
        set selected {}
        foreach at [lrange $chosen 0 [expr {[my IsMultiple] ? "end" : 0}]] {
            if {$at >= [llength $items]} continue
            dict set selected $at {}
            if {![dict exists $before $at]} {set active $at}
        }
        if {$isLive} {Announce $path <ListboxSelect>}
    }

    method Content {args} {
        list list [list items $items selected [my curselection] is_multiple [my IsMultiple] view $view]
    }
}

# Issues a new range update, so that the console moves to the position again.
proc ::tk::Jolt {previous at} {
    dict incr previous serial
    dict replace $previous range [list $at $at]
}

::tk::PublishWidget listbox Listbox
