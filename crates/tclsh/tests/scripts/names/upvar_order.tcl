# In a procedure, each link is made before the next pair is substituted.
set pointer target
set target 1
set other_pointer other
set other 2
set names(key) target
proc follow name {upvar 1 $name first $first second; return $second}
proc follow_without_level {} {upvar pointer first [set first] second; return $second}
proc follow_element {} {upvar #0 names table ::$table(key) second; return $second}
proc follow_each args {
    lmap name $args {upvar 1 $name first $first second; set second}
}
foreach round {1 2 3} {
    puts [list [follow pointer] [follow_without_level] [follow_element]]
    puts [follow_each pointer other_pointer]
}
puts [catch {namespace eval outside {upvar #0 pointer first $first second}} message]:$message

# A link to an unset variable follows that variable when it becomes a link itself.
proc relink {} {upvar 0 a b; upvar #0 target a; incr b; return [list $a $b]}
proc make_global {} {upvar 1 target alias; uplevel 1 {global target}; incr alias}
proc call_make_global {} {make_global; return $target}
foreach round {1 2 3} {puts [list [relink] [call_make_global] $target]}

proc hold_link {} {upvar #0 late alias; yield; return $alias}
coroutine holder hold_link
upvar 0 late early
upvar 0 other late
puts [list [holder] $early]
