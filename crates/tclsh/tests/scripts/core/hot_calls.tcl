# recapture: 23
# Calls that have long returned quietly must show everything on the day that they don't.
proc warm {script} {for {set i 0} {$i < 12} {incr i} {uplevel 1 $script}}
proc levels {} {
    for {set n 1} {$n < [info level]} {incr n} {lappend all [info level $n]}
    return $all
}

proc inner {a {b default} args} {
    set a changed
    if {$b eq "look"} {return [levels]}
    if {$b eq "fail"} {expr {1 / [llength {}]}}
    if {$b eq "poke"} {uplevel 1 {set kept poked}}
    if {$b eq "pause"} {return [yield $a]}
    llength $args
}
proc middle {how} {
    set kept mine
    list before [inner [string cat first -$how] $how x y] $kept [inner only]
}
proc outer {how} {string cat < [middle $how] >}
foreach how {quiet look poke} {warm {outer quiet}; puts [outer $how]}
warm {outer quiet}
catch {outer fail} message options
puts [dict get $options -errorinfo]
warm {outer quiet}
puts [coroutine paused outer pause][paused resumed]
warm {outer quiet}
trace add execution inner enter {apply {{call _} {puts "traced $call"}}}
puts [outer quiet]

proc add {name amount} {upvar 1 $name total; incr total $amount}
proc twice {name} {upvar 1 $name total; add total 1; add total 1}
proc sum {n} {set s 0; for {set i 0} {$i < $n} {incr i} {twice s; add s $s}; return $s}
puts [sum 70]

proc depth {n} {if {$n == 0} {return 0}; expr {1 + [depth [expr {$n - 1}]]}}
warm {depth 5}
puts [lmap n {23 24 25 100} {depth $n}]
interp create child
child recursionlimit 40
child eval [list proc depth n [info body depth]]
puts [child eval {for {set i 0} {$i < 9} {incr i} {depth 3}; list [depth 20] [catch {depth 60} why] $why}]

oo::class create Base {
    variable count
    constructor {} {set count 0}
    method bump {by name} {
        if {$name ne ""} {upvar 1 $name seen; set seen [list [info level] [self next]]}
        incr count $by
    }
}
oo::class create Double {
    superclass Base
    method bump {by name} {next [my Twice $by] $name}
    method Twice n {expr {2 * $n}}
}
proc use {object name} {set seen -; list [$object bump 1 $name] $seen}
lassign [list [Double new] [Double new]] one other
warm {use $one {}; use $other {}; use $one {}}
puts [use $one seen]/[use $other {}]
oo::objdefine $other method Twice n {return 100}
puts [use $one {}]/[use $other {}]

namespace eval tool {
    namespace ensemble create -map {scale {::tool::times 3}}
    proc times {by n} {if {$n < 0} {return [levels]}; expr {$by * $n}}
    namespace export times
}
namespace import tool::times
proc routes {n} {list [tool scale $n] [times 2 $n] [::apply {n {if {$n < 0} {info level 0} else {incr n}}} $n]}
warm {routes 1}
puts [routes 2]\n[lrange [routes -1] 0 1]

foreach name {::red ::blue} {namespace eval $name {variable size [string length [namespace current]]}}
set size global
proc reach {home} {
    namespace upvar $home size first
    upvar 0 ${home}::size second
    upvar #0 size third
    variable ${home}::size
    list $first $second $third [incr size]
}
proc both {} {list [reach ::red] [reach ::blue]}
warm both
puts [both]
unset ::red::size
puts [catch both message]$message
namespace delete ::red
puts [catch both message]$message

proc fetch {name} {set near here; list [set $name] [set $name]}
set ::blue::far there
warm {fetch near; fetch ::blue::far}
trace add variable ::blue::far read {apply {args {incr ::reads}}}
puts [list [fetch near] [fetch ::blue::far] $reads [catch {fetch far} message] $message]

# A word that reads a local gives the same each time, though the same command links that local.
lassign {P Q viaP viaQ} p q P Q
proc relinked {} {upvar #0 p b; upvar #0 q b $b c; return $c}
puts [llength [lsort -unique [lmap _ [lrepeat 12 {}] relinked]]]
