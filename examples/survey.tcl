# Which kernel does each host run, and how full is its disk? Prints a line of JSON for each host.
#
#     HOST$ wayfare allow YOU exec "df -Pk /"
#     HOME$ wayfare run examples/survey.tcl SECONDS HOST...
#
# All hosts are queried in parallel. One that does not answer within SECONDS gets a line that says
# so, and makes the exit status 1.

proc measure_host {} {
    lassign [lindex [split [exec df -Pk /] \n] end] device size used free
    dict create kernel $::tcl_platform(osVersion) disk_kib $size free_kib $free
}

if {$argc < 2} {
    puts stderr "usage: wayfare run survey.tcl SECONDS HOST..."
    exit 2
}
set hosts [lassign $argv seconds]
set deadline [expr {[clock milliseconds] / 1000.0 + $seconds}]

# Each child starts here and waits independently, so an offline host delays no other.
foreach host $hosts {
    set children($host) [agent_submit $agent(local-server) -vars host seconds -procs measure_host -script {
        agent_jump $host -wait -time $seconds
        measure_host
    }]
}

foreach {host child} [array get children] {
    set remaining_seconds [expr {max(0, $deadline - [clock milliseconds] / 1000.0)}]
    if {[agent_receive code result -from $child -time $remaining_seconds] eq "-1"} {
        set rows($host) [dict create error "no answer in $seconds seconds"]
    } elseif {$code != 0} {
        set rows($host) [dict create error $result]
    } else {
        set rows($host) $result
    }
}

set status 0
foreach host $hosts {
    puts [json encode {object {disk_kib number free_kib number}} [list host $host {*}$rows($host)]]
    if {[dict exists $rows($host) error]} {
        set status 1
    }
}
exit $status
