# Sorts hosts by the estimated time to transfer a payload to each from this host. Unreachable
# hosts come last, in the order given.

proc ::agent_route {hosts args} {
    # About the size of a small agent with a library or two.
    set bytes 65536
    if {[llength $args] == 2 && [lindex $args 0] eq "-bytes"} {
        set bytes [lindex $args 1]
    } elseif {[llength $args]} {
        return -code error -errorcode {TCL WRONGARGS} \
            {wrong # args: should be "agent_route hosts ?-bytes count?"}
    }
    if {![string is entier -strict $bytes] || $bytes < 0} {
        return -code error -errorcode {TCL VALUE NUMBER} \
            "expected a number of bytes, 0 or more, but got \"$bytes\""
    }
    set timed [lmap host $hosts {
        set link [agent_info link $host]
        dict with link {}
        list $host [expr {$reachable ? $latency / 1000 + $bytes / double($bandwidth) : Inf}]
    }]
    lmap entry [lsort -real -index 1 $timed] {lindex $entry 0}
}
