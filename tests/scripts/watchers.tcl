# Watchers in Agent Tcl's call syntax: -proc, a script with no -script before it, and an address
# that is a host and a name in one string.
proc watch topic {
    global agent
    agent_send $agent(root) "$topic seen on $agent(local-server)"
}

set secretary "beta ann_secretary"
set topic smoke
agent_begin
foreach host "beta gamma" {
    agent_submit $host -vars topic -proc watch {watch $topic; exit}
}
for {set left 2} {$left > 0} {incr left -1} {
    agent_receive status sighting -blocking
    agent_send $secretary "SEND OWNER $sighting"
}
