package flow

// A Path says which files a string argument refers to, if the tool treats it as a path. This package
// opens no files, so a host that can see the tool's files fills it in.
type Path struct {
	// Targets has one entry for each way in which the tool could resolve the string.
	Targets []Target
	// Certain is true if the string is known to be a path. Selectors then test only its targets.
	// Otherwise they also test the string itself.
	Certain bool
	// Unknown is true if the string could refer to any file.
	Unknown bool
	// Indirect is true if a symbolic link, a ".." or an escape sequence hides the real target.
	Indirect bool
	// Argument is the name of the top-level argument that holds the string.
	Argument string
}

// A Target is one file or folder, with all links resolved. A selector matches it under any of its
// names.
type Target struct {
	// Names holds its names in the same form as the argument: absolute, relative or a URI.
	Names []string
	// Absolute holds its absolute path if the argument has another form.
	Absolute []string
}
