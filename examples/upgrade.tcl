# Upgrade Wayfare itself, a few hosts at a time. An unhealthy host rolls back automatically.
#
#     HOST$ wayfare allow YOU exec '{ program = ["/usr/bin/wayfare", "upgrade", "**"], confine = false }'
#     HOME$ wayfare run --on all --wait --batch 5 --file NEW-BINARY examples/upgrade.tcl
#
# That grant lets you run any code as the host's account. If the installed binary is not the
# `wayfare` on the system's path, give its path as an argument, and in the grant. If the host's
# home is not /var/lib/wayfare, add env = { WAYFARE_HOME = "DIR" } to the grant.

set wayfare [expr {$argc > 0 ? [lindex $argv 0] : "wayfare"}]

# The host restarts twice, possibly during this call. Then the result is "unknown".
proc run_upgrade {args} {
    try {
        exec $::wayfare upgrade {*}$args
    } trap {AGENT UNKNOWN_OUTCOME} {} - trap CHILDKILLED {} {
        return unknown
    }
}

# Reaching this proc shows that the new binary resumes agents. It must reach the network too.
# Add checks of your own here.
proc check_health {} {
    global agent
    set other_hosts [lsearch -all -inline -exact -not [list $agent(home) {*}[agent_info hosts]] \
        $agent(local-server)]
    if {![llength $other_hosts]} return
    set deadline [expr {[clock seconds] + 60}]
    while {[clock seconds] < $deadline} {
        foreach host $other_hosts {
            if {[dict get [agent_info link $host] reachable]} return
        }
        agent_sleep 1
    }
    error "it reaches no other host"
}

set files [agent_info files]
if {[dict size $files] != 1} {
    error "send the new binary along, and nothing else: --file NEW-BINARY"
}
set status [run_upgrade start [lindex $files 1]]
if {$status eq "unknown"} {
    set status [run_upgrade status]
    if {![regexp {^(due|starting|on-trial)} $status]} {
        error "the host restarted before the upgrade began"
    }
}
while 1 {
    switch -glob -- $status {
        kept* {return $status}
        rolled-back* - stuck* {error $status}
        on-trial {
            # If the trial has ended meanwhile these fail, and the status says how it ended.
            if {[catch check_health reason]} {
                catch {run_upgrade undo $reason}
            } else {
                catch {run_upgrade keep}
            }
        }
    }
    agent_sleep 0.5
    set status [run_upgrade status]
}
