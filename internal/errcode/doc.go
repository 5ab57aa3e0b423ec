// Package errcode names every error code once.
//
// A constant has the same name as its code, so a search for a code that touba
// printed finds each place that raises it. Scripts match on codes, so they never
// change. The files follow the reference pages, docs/diagnostics.md and
// docs/errors/, which give the cause of each code and the next step; a test
// checks those pages against these constants.
package errcode
