package sandbox

// HostTmp is the folder in which a sandboxed process finds granted paths from the host's /tmp.
const HostTmp = hostTmp
