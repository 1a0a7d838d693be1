# A tour in Agent Tcl's call syntax: agent_begin, -vars, -procs and -script, a jump inside a
# quoted catch, agent_send to the root with no code, -blocking and agent_end.
proc tour hosts {
    global agent
    set seen ""
    foreach host $hosts {
        if {[catch "agent_jump $host"]} {
            append seen "missed $host\n"
        } else {
            append seen "reached $agent(local-server)\n"
        }
    }
    agent_send $agent(root) $seen
    exit
}

set hosts "beta nowhere gamma alpha"
agent_begin
agent_submit $agent(local-ip) -vars hosts -procs tour -script {tour $hosts}
agent_receive status seen -blocking
puts -nonewline $seen
agent_end
