# The procs that the server exports to remote callers. They are independent of the query.

# Returns the first line of each document in `directory`, keyed by path.
proc catalogue {directory} {
    foreach path [glob -directory $directory *] {
        set file [open $path]
        lappend headers $path [gets $file]
        close $file
    }
    return $headers
}

proc fetch {path} {
    set file [open $path]
    try {read $file} finally {close $file}
}

proc everything {directory} {
    lmap path [glob -directory $directory *] {fetch $path}
}
