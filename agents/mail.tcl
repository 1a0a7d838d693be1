# The mail agent: sends e-mail for other agents, and retries while the mail server is unreachable.
#
# The host checks each recipient against the requester's grants. This agent verifies that the
# requester's owner is authenticated.
#
# DELIVER is answered with the outcome. SEND is not answered at all: a loop that mails every message
# it receives would otherwise mail the answers too, for ever.

set max_length 131072
set max_pending_per_owner 100
set max_pending 400
set retry_timeout_seconds 86400

# The e-mails to retry, sorted by due time.
set retry_queue {}

proc handle_request {requester request} {
    set is_send [regexp -nocase {^\s*SEND\M} $request]
    set email [dict create requester $requester answered [expr {!$is_send}]]
    try {
        check_request $requester $request $::max_length
        check_origin $requester
        attempt_delivery [dict merge $email [parse_request $request] [list retry_delay 2 since [clock seconds]]]
    } on error reason {
        finish_delivery $email 1 $reason
    }
}

# Any host that the requester has run on could have modified it, and could then use its owner's grant.
proc check_origin {requester} {
    if {![dict get $requester owner-authenticated]} {
        reject_request "$::agent(local-server) can't be sure that this comes from [dict get $requester owner]: ask\
            from an agent that has run only on its owner's hosts and on $::agent(local-server)"
    }
}

# The text is the third list element, or else everything after the recipient, verbatim.
proc parse_request {request} {
    if {![regexp -nocase -indices {^\s*(?:SEND|DELIVER)\s+(\S+)\s+(?=\S)} $request head to]} {
        reject_request "unknown request: must be SEND or DELIVER, a recipient and a text"
    }
    set text [string range $request [lindex $head 1]+1 end]
    if {[string is list $text] && [llength $text] == 1} {
        if {[string index $text 0] eq "\{" || [list x [lindex $text 0]] eq "x $text"} {
            set text [lindex $text 0]
        }
    }
    dict create to [string range $request {*}$to] text $text
}

proc attempt_delivery {email} {
    set text [dict get $email text]
    set subject [lindex [split [string trim $text] \r\n] 0]
    try {
        agent_email -for [dict get $email requester owner] [dict get $email to] $subject $text
    } trap {AGENT UNREACHABLE} reason {
        schedule_retry $email $reason
    } on error reason {
        finish_delivery $email 1 $reason
    } on ok {} {
        finish_delivery $email 0 sent
    }
}

proc schedule_retry {email reason} {
    global retry_queue
    set now [clock seconds]
    set owner [dict get $email requester owner]
    set owner_pending_count [llength [lsearch -all -exact -index 1 $retry_queue $owner]]
    if {$owner_pending_count >= $::max_pending_per_owner || [llength $retry_queue] >= $::max_pending} {
        return [finish_delivery $email 1 "too many e-mails are waiting: $reason"]
    }
    if {$now - [dict get $email since] > $::retry_timeout_seconds} {
        return [finish_delivery $email 1 "gave up after a day: $reason"]
    }
    set retry_delay [dict get $email retry_delay]
    log_outcome $email "next try in $retry_delay seconds: $reason"
    dict set email retry_delay [expr {min(2 * $retry_delay, 900)}]
    lappend retry_queue [list [expr {$now + $retry_delay}] $owner $email]
    set retry_queue [lsort -integer -index 0 $retry_queue]
}

proc finish_delivery {email code outcome} {
    log_outcome $email $outcome
    if {[dict get $email answered]} {
        send_reply [dict get $email requester] $code $outcome
    }
}

proc log_outcome {email outcome} {
    set when [clock format [clock seconds] -format %Y-%m-%dT%H:%M:%SZ -gmt 1]
    set outcome [regsub -all {[[:cntrl:]]} $outcome " "]
    puts "$when [dict get $email requester agent] of [dict get $email requester owner]: $outcome"
}

while 1 {
    set wait -blocking
    if {[llength $retry_queue] > 0} {
        set wait [list -time [expr {max(0, [lindex $retry_queue 0 0] - [clock seconds])}]]
    }
    set next [receive_request {*}$wait]
    if {[llength $next] > 0} {
        handle_request {*}$next
    }
    if {[llength $retry_queue] > 0 && [lindex $retry_queue 0 0] <= [clock seconds]} {
        set retry_queue [lassign $retry_queue due]
        attempt_delivery [lindex $due 2]
    }
}
