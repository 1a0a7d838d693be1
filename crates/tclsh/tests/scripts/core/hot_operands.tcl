# Operands for which compiled code has a quicker way.

# `==` compares texts if one side is no number, and only then.
proc compare x {
    list [expr {$x == ""}] [expr {"ab" != $x}] [expr {$x == "0x10"}] [expr {$x != " 16"}] \
        [expr {$x == "Inf"}] [expr {$x == "08"}] [expr {$x == "true"}] [expr {$x < ""}] \
        [if {$x != "a b"} {list other} {list same}] [if {"" == $x} {list empty}]
}
foreach x [list "" [list] [list ""] " " ab [list a b] "a  b" 16 16.0 inf 08 8 1 true [expr {2**70}]] {
    puts [lsort -unique [lmap _ [lrepeat 6 {}] {compare $x}]]
}

# `lindex` on a variable that is linked.
proc pick at {global table; lindex $table $at}
proc picks {} {lmap at {0 1 2 3 -1 end 4294967295} {list [catch {pick [expr {$at}]} item] $item}}
foreach table [list [list a b c] {a {b c} d} [dict create k v] word "" "\{"] {puts [picks]}
set table [list a b c]
trace add variable table read {apply {args {set ::table [list x y [incr ::reads]]}}}
puts [picks]
unset table
puts [picks]
set table(0) a
puts [picks]
