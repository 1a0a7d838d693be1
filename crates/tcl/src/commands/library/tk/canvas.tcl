# The canvas widget: lines, shapes and text.

namespace eval ::tk {
    # Keyed by item type: its minimum and maximum coordinate count, and its options.
    variable itemTypes {
        arc {4 4 {-dash {} -extent 90.0 -fill {} -outline #000000 -start 0.0 -style pieslice -width 1.0}}
        line {4 Inf {-arrow none -capstyle butt -dash {} -fill #000000 -joinstyle round -smooth 0 -width 1.0}}
        oval {4 4 {-dash {} -fill {} -outline #000000 -width 1.0}}
        polygon {4 Inf {-dash {} -fill #000000 -joinstyle round -outline {} -smooth 0 -width 1.0}}
        rectangle {4 4 {-dash {} -fill {} -outline #000000 -width 1.0}}
        text {2 2 {-anchor center -angle 0.0 -fill #000000 -font {} -justify left -text {}}}
    }

    proc Region {value} {
        if {[llength $value] ni {0 4}} {Fail {CANVAS SCROLL_REGION} "bad scrollRegion \"$value\""}
        lmap edge $value {Distance $edge}
    }

    proc Dashes {value} {
        if {[regexp {^[-.,_ ]+$} $value]} {
            return [string map {. {2 4 } , {4 4 } - {6 4 } _ {8 4 } { } {0 4 }} $value]
        }
        lmap length $value {Clamp [Int $length] 0 255}
    }

    # Returns an item's snapshot representation, without its points.
    proc Shape {type options} {
        dict for {option value} $options {set o($option) $value}
        if {$type eq "text"} {
            Justify $o(-justify)
            set text [list text $o(-text) font [Font $o(-font)] anchor [Anchor $o(-anchor)] angle [Real $o(-angle)]]
            return [list figure [list text $text] fill [Color $o(-fill)]]
        }
        set isSmooth [expr {[info exists o(-smooth)] && ($o(-smooth) eq "bezier" || [Bool $o(-smooth)])}]
        set figure [switch $type {
            arc {
                set style [Choose style {arc chord pieslice} $o(-style)]
                if {$style eq "arc"} {set o(-fill) {}}
                list arc [list start [Real $o(-start)] extent [Real $o(-extent)] \
                    has_chord [expr {$style eq "chord"}] has_radii [expr {$style eq "pieslice"}]]
            }
            line {
                lassign [list $o(-fill) {}] o(-outline) o(-fill)
                set arrow [Choose arrow {none first last both} $o(-arrow)]
                list line [list is_smooth $isSmooth \
                    is_round [expr {[Choose "cap style" {butt projecting round} $o(-capstyle)] eq "round"}] \
                    arrows [list [expr {$arrow in {first both}}] [expr {$arrow in {last both}}]]]
            }
            polygon {list polygon [list is_smooth $isSmooth]}
            default {list $type}
        }]
        list figure $figure fill [Color $o(-fill)] stroke [Color $o(-outline)] \
            width [Distance $o(-width)] dashes [Dashes $o(-dash)]
    }
}

oo::class create ::tk::Canvas {
    superclass ::tk::Scrolled
    # The keys of `types` are the item ids in stacking order, lowest first. The arrays are keyed by id.
    # `bound` has the tags and ids with bindings, and `current` is the item under the pointer.
    variable o path types points settings shapes lastItem bound current

    constructor {args} {
        lassign {{} 0 {} {}} types lastItem bound current
        next {*}$args
    }

    destructor {
        foreach tag [dict keys $bound] {unset -nocomplain ::tk::bindings([my Key $tag])}
        next
    }

    method Defaults {} {dict merge [next] {-height 265 -scrollregion {} -width 378}}

    method Missing {} {list dchars focus icursor imove index insert postscript rchars scan select}

    method Restyle {} {
        dict for {id type} $types {
            if {$type eq "text"} {set shapes($id) [Shape text $settings($id)]}
        }
        next
    }

    method Items {tagOrId} {
        if {[string is digit -strict $tagOrId]} {return [if {[dict exists $types $tagOrId]} {list $tagOrId}]}
        if {$tagOrId eq "all"} {return [dict keys $types]}
        if {$tagOrId eq "current"} {return [if {$current ne ""} {my Items $current}]}
        if {[regexp {&&|\|\||^!|\^} $tagOrId]} {Unsupported "an expression of tags"}
        lmap id [dict keys $types] {
            if {$tagOrId ni [dict get $settings($id) -tags]} continue
            set id
        }
    }

    method First {tagOrId} {lindex [my Items $tagOrId] 0}

    method create {type args} {
        if {$type in {bitmap image window}} {Unsupported "a canvas item of the type \"$type\""}
        set type [Choose "item type" [dict keys $::tk::itemTypes] $type]
        set count [lsearch -regexp [list {*}$args -end] {^-[a-z]}]
        set coordinates [my Points $type [lrange $args 0 $count-1]]
        set defaults [dict merge [lindex [dict get $::tk::itemTypes $type] 2] {-state {} -tags {}}]
        set id [expr {$lastItem + 1}]
        my Set $id $type $defaults [lrange $args $count end]
        set points($id) $coordinates
        dict set types $id $type
        set lastItem $id
    }

    method Points {type words} {
        if {[llength $words] == 1} {set words [lindex $words 0]}
        lassign [dict get $::tk::itemTypes $type] fewest most
        set count [llength $words]
        if {$count % 2 || $count < $fewest || $count > $most} {
            set wanted [expr {$count % 2 ? "an even number" : $most == $fewest ? $most : "at least $fewest"}]
            Fail {CANVAS COORDS} "wrong # coordinates: expected $wanted, got $count"
        }
        set numbers [lmap word $words {Distance $word}]
        expr {$most == 4 ? [my Bounds $numbers] : $numbers}
    }

    method Bounds {numbers} {
        set xs [lmap {x _} $numbers {set x}]
        set ys [lmap {_ y} $numbers {set y}]
        list [::tcl::mathfunc::min {*}$xs] [::tcl::mathfunc::min {*}$ys] \
            [::tcl::mathfunc::max {*}$xs] [::tcl::mathfunc::max {*}$ys]
    }

    method ItemOption {type options word} {
        set option [::tcl::prefix match -error {} [dict keys $options] $word]
        if {$option eq ""} {Unsupported "the option \"$word\" of a canvas's $type"}
        return $option
    }

    method Set {id type options words} {
        foreach {word value} [Pairs $words] {dict set options [my ItemOption $type $options $word] $value}
        if {[dict get $options -state] ne ""} {Choose state {disabled hidden normal} [dict get $options -state]}
        llength [dict get $options -tags]
        set shapes($id) [Shape $type $options]
        set settings($id) $options
        Redraw
    }

    method itemconfigure {tagOrId args} {
        foreach id [my Items $tagOrId] {
            set type [dict get $types $id]
            if {[llength $args] > 1} {
                my Set $id $type $settings($id) $args
                continue
            }
            set all [dict map {option value} $settings($id) {list $option {} {} {} $value}]
            return [if {[llength $args]} {dict get $all [my ItemOption $type $all {*}$args]} else {dict values $all}]
        }
    }

    method itemcget {tagOrId option} {lindex [my itemconfigure $tagOrId $option] end}

    method type {tagOrId} {foreach id [my First $tagOrId] {return [dict get $types $id]}}

    method coords {tagOrId args} {
        foreach id [my First $tagOrId] {
            if {![llength $args]} {return $points($id)}
            set points($id) [my Points [dict get $types $id] $args]
            Redraw
        }
    }

    method move {tagOrId xAmount yAmount} {my Map $tagOrId 1 [Distance $xAmount] 1 [Distance $yAmount]}

    method moveto {tagOrId x y} {
        foreach id [my First $tagOrId] {
            lassign [my Box $id] left top
            my move $tagOrId [expr {$x eq "" ? 0 : [Distance $x] - $left}] [expr {$y eq "" ? 0 : [Distance $y] - $top}]
        }
    }

    method scale {tagOrId xOrigin yOrigin xScale yScale} {
        my Map $tagOrId [Real $xScale] [expr {[Distance $xOrigin] * (1 - $xScale)}] \
            [Real $yScale] [expr {[Distance $yOrigin] * (1 - $yScale)}]
    }

    method Map {tagOrId xFactor xShift yFactor yShift} {
        foreach id [my Items $tagOrId] {
            set moved {}
            foreach {x y} $points($id) {
                lappend moved [expr {$x * $xFactor + $xShift}] [expr {$y * $yFactor + $yShift}]
            }
            set points($id) $moved
        }
        Redraw
    }

    method delete {args} {
        foreach tagOrId $args {
            foreach id [my Items $tagOrId] {
                dict unset types $id
                dict unset bound $id
                unset -nocomplain points($id) settings($id) shapes($id) ::tk::bindings([my Key $id])
            }
        }
        Redraw
    }

    # The size of a text item is an estimate, because only the browser can measure it.
    method Box {id} {
        lassign [my Bounds $points($id)] left top right bottom
        if {[dict get $types $id] ne "text"} {
            set half [expr {[dict get $shapes($id) stroke] eq "" ? 0 : ceil([dict get $shapes($id) width] / 2)}]
            return [list [expr {$left - $half}] [expr {$top - $half}] [expr {$right + $half}] [expr {$bottom + $half}]]
        }
        set text [lindex [dict get $shapes($id) figure] 1]
        set size [dict get [dict merge {size {}} [dict get $text font]] size]
        if {$size eq ""} {set size 14}
        set lines [split [dict get $text text] \n]
        set width [expr {0.6 * $size * [::tcl::mathfunc::max 0 {*}[lmap line $lines {string length $line}]]}]
        set height [expr {1.2 * $size * [llength $lines]}]
        lassign [string map {start 0 center 0.5 end 1} [dict get $text anchor]] across down
        list [expr {$left - $across * $width}] [expr {$top - $down * $height}] \
            [expr {$left + (1 - $across) * $width}] [expr {$top + (1 - $down) * $height}]
    }

    method IsHidden {id} {string match h* [dict get $settings($id) -state]}

    method bbox {tagOrId args} {
        set corners {}
        foreach tag [list $tagOrId {*}$args] {
            foreach id [my Items $tag] {
                if {![my IsHidden $id]} {lappend corners {*}[my Box $id]}
            }
        }
        if {[llength $corners]} {lmap edge [my Bounds $corners] {expr {round($edge)}}}
    }

    method find {searchCommand args} {
        set all [dict keys $types]
        set command [Choose "search command" {above all below closest enclosed overlapping withtag} $searchCommand]
        switch $command {
            all {return $all}
            withtag {return [my Items {*}$args]}
            above {return [if {[llength [set found [my Items {*}$args]]]} {lindex $all [lsearch $all [lindex $found end]]+1}]}
            below {return [lindex $all [lsearch $all [my First {*}$args]]-1]}
        }
        if {[llength $args] < ($command eq "closest" ? 2 : 4)} {Usage "$path find $command x y ?arg ...?"}
        set numbers [lmap word $args {Distance $word}]
        lassign [my Bounds [lrange $numbers 0 [expr {$command eq "closest" ? 1 : 3}]]] x1 y1 x2 y2
        set least Inf
        set found [lmap id $all {
            if {[my IsHidden $id]} continue
            lassign [my Box $id] left top right bottom
            set gap [expr {hypot(max($left - $x2, $x1 - $right, 0), max($top - $y2, $y1 - $bottom, 0))}]
            if {![switch $command {
                closest {expr {$gap <= $least}}
                overlapping {expr {$gap == 0}}
                enclosed {expr {$left >= $x1 && $top >= $y1 && $right <= $x2 && $bottom <= $y2}}
            }]} continue
            set least $gap
            set id
        }]
        expr {$command eq "closest" ? [lindex $found end] : $found}
    }

    method gettags {tagOrId} {
        foreach id [my First $tagOrId] {
            return [concat [dict get $settings($id) -tags] [if {$id eq $current} {list current}]]
        }
    }

    method addtag {tag searchCommand args} {
        foreach id [my find $searchCommand {*}$args] {
            if {$tag ni [dict get $settings($id) -tags]} {dict lappend settings($id) -tags $tag}
        }
        Redraw
    }

    method dtag {tagOrId {tagToDelete {}}} {
        if {$tagToDelete eq ""} {set tagToDelete $tagOrId}
        foreach id [my Items $tagOrId] {
            dict set settings($id) -tags [lsearch -all -inline -exact -not [dict get $settings($id) -tags] $tagToDelete]
        }
        Redraw
    }

    method raise {tagOrId {aboveThis all}} {my Restack $tagOrId $aboveThis end 1}

    method lower {tagOrId {belowThis all}} {my Restack $tagOrId $belowThis 0 0}

    method Restack {tagOrId neighbours which offset} {
        set moved {}
        foreach id [my Items $tagOrId] {dict set moved $id [dict get $types $id]}
        if {![dict size $moved]} return
        set neighbour [lindex [my Items $neighbours] $which]
        if {$neighbour eq ""} {Fail {CANVAS ITEM} "tagOrId \"$neighbours\" doesn't match any items"}
        set split [expr {2 * ([lsearch [dict keys $types] $neighbour] + $offset)}]
        lassign [lmap part [list [lrange $types 0 $split-1] [lrange $types $split end]] {
            dict remove $part {*}[dict keys $moved]
        }] below above
        set types [dict merge $below $moved $above]
        Redraw
    }

    # The console reports the pointer in canvas coordinates, independent of the scroll position.
    method canvasx {screenx} {Distance $screenx}

    method canvasy {screeny} {Distance $screeny}

    method Key {tagOrId} {list $path item $tagOrId}

    method bind {tagOrId args} {
        if {[llength $args] > 2} {Usage "$path bind tagOrId ?sequence? ?command?"}
        if {[llength $args] == 2} {dict set bound $tagOrId {}}
        Bind [my Key $tagOrId] {*}$args
    }

    # Returns the item's tags that have bindings.
    method BoundTags {id} {
        if {![dict size $bound] || [string match d* [dict get $settings($id) -state]]} return
        lmap tag [list all {*}[dict get $settings($id) -tags] $id] {
            if {![dict exists $bound $tag]} continue
            my Key $tag
        }
    }

    method Listeners {} {concat [next] [lmap tag [dict keys $bound] {my Key $tag}]}

    method OnSignal {event} {
        set item [dict get $event item]
        set type [dict get $event type]
        set isCrossing [expr {$item ne "" && $type in {Enter Leave}}]
        if {$type ni {KeyPress KeyRelease FocusIn FocusOut}} {set current $item}
        set canvas $path
        if {[dict exists $types $item]} {Fire $path [my BoundTags $item] $event}
        if {!$isCrossing && [Exists $canvas]} {next $event}
    }

    method Content {args} {
        set drawn [lmap id [dict keys $types] {
            if {[my IsHidden $id]} continue
            list id $id points $points($id) is_active [expr {[llength [my BoundTags $id]] > 0}] {*}$shapes($id)
        }]
        list canvas [list shapes $drawn region [Region $o(-scrollregion)]]
    }
}

::tk::PublishWidget canvas Canvas
