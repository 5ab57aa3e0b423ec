package flow

// A Path says where a text among a call's arguments leads, if the tool takes it
// for a path. A host that knows the tool's files works it out, since this package opens none.
type Path struct {
	// Targets has one entry for each way in which the tool could resolve the text.
	Targets []Target
	// Certain says that the text is a path, so that only its targets are judged.
	// Otherwise the text is also judged as it is written.
	Certain bool
	// Unknown says that the text could lead anywhere.
	Unknown bool
	// Indirect says that the text does not show its target, because of a symbolic link, a ".." or an escape.
	Indirect bool
	// Argument is the top-level argument that holds the text.
	Argument string
}

// A Target is one file or folder, named with no links. A selector matches it under any of its names.
type Target struct {
	// Names name it in the form of the text, be that absolute, relative or a URI.
	Names []string
	// Absolute has its absolute path, where the text has another form.
	Absolute []string
}
