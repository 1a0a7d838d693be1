# Restart a service on one host at a time. After the first, wait for a person to say yes.
#
#     HOST$ wayfare allow YOU exec RESTART
#     HOST$ wayfare allow YOU exec CHECK
#     HOME$ wayfare run --detach examples/rolling-restart.tcl RESTART CHECK HOST...
#     HOME$ wayfare send ID yes
#
# RESTART and CHECK are commands, such as "systemctl restart nginx" and "systemctl is-active nginx".
# (To reach systemd, their grants need the long form with sockets = ["unix"].) The roll-out stops at
# the first host that fails. Any host may go down meanwhile, HOME too, and no restart is run twice.

proc restart_service {restart check} {
    try {
        exec -ignorestderr {*}$restart
    } trap {AGENT UNKNOWN_OUTCOME} {} - trap CHILDKILLED {} {
        puts "$::agent(local-server): the restart was cut short, so the check decides"
    }
    for {set attempt 1} {[catch {exec -ignorestderr {*}$check} reason]} {incr attempt} {
        if {$attempt == 30} {
            error "still not healthy: $reason"
        }
        agent_sleep 2
    }
}

# Any agent can send this one a message, so only authenticated messages from its owner count.
proc wait_for_approval {} {
    global agent
    puts "look at it, then: wayfare send $agent(local) yes (or no)"
    while 1 {
        agent_receive code answer -security from
        set answer [string trim $answer]
        if {[dict get $from owner] ne $agent(owner) || ![dict get $from owner-authenticated]} {
            puts "ignored an answer from [dict get $from server]"
        } elseif {[string is boolean -strict $answer]} {
            return $answer
        } else {
            puts "answer yes or no"
        }
    }
}

if {$argc < 3} {
    puts stderr "usage: wayfare run --detach rolling-restart.tcl RESTART CHECK HOST..."
    exit 2
}
set restarted_count 0
foreach host [lassign $argv restart check] {
    if {$restarted_count == 1 && ![wait_for_approval]} {
        error "called off before $host"
    }
    set child [agent_submit $host -wait -time 600 -vars restart check -procs restart_service \
        -script {restart_service $restart $check}]
    agent_receive code reason -from $child
    if {$code != 0} {
        error "stopped at $host: $reason"
    }
    puts "$host is healthy"
    incr restarted_count
}
return "restarted $restarted_count hosts"
