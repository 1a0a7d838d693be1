# A resource manager that grants by time of day. Copy it into a host's home, and add to policy.toml:
#
#     [managers]
#     programs = "office-hours.tcl"
#
# In office hours the policy's decision applies. At other times, a request that it would grant goes to
# the host's owner, who answers with `wayfare approve` or `wayfare deny`.

set opening_hour 9
set closing_hour 17

set arguments [lassign $argv owner id route policy kind resource]

lassign [clock format [clock seconds] -format {%u %k}] weekday hour
set is_open [expr {$weekday <= 5 && $opening_hour <= $hour && $hour < $closing_hour}]

if {$policy eq "grant" && !$is_open} {
    return ask
}
return $policy
