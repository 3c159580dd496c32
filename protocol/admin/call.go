package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rs/zerolog"
)

// call is one request that has been admitted.
type call struct {
	state
	w   http.ResponseWriter
	r   *http.Request
	log zerolog.Logger
	// user is empty where no login is needed.
	user string
	role role
}

var errorCodes = map[int]string{
	http.StatusBadRequest:            "invalid",
	http.StatusUnauthorized:          "login-required",
	http.StatusForbidden:             "forbidden",
	http.StatusNotFound:              "not-found",
	http.StatusMethodNotAllowed:      "method-not-allowed",
	http.StatusConflict:              "in-use",
	http.StatusRequestEntityTooLarge: "too-large",
	http.StatusUnprocessableEntity:   "bad-configuration",
	http.StatusInternalServerError:   "internal",
	http.StatusServiceUnavailable:    "not-ready",
	http.StatusInsufficientStorage:   "no-space",
}

func failure(status int, format string, args ...any) *Error {
	return &Error{status: status, Code: errorCodes[status], Message: fmt.Sprintf(format, args...)}
}

func (c *call) fail(err error) {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = failure(http.StatusInternalServerError, "%v", err)
	}
	writeError(c.w, e)
}

func writeError(w http.ResponseWriter, e *Error) {
	if e.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="ferry", charset="UTF-8"`)
	}
	writeJSON(w, e.status, e)
}

// A failed write means that the client has gone, so there is nobody to tell.

func writeJSON(w http.ResponseWriter, status int, body any) {
	writeHeader(w, status, "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

func writeLine(w http.ResponseWriter, status int, line string) {
	writeHeader(w, status, "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, line+"\n")
}

func writeHeader(w http.ResponseWriter, status int, contentType string) {
	extendWriteDeadline(w)
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
}

func extendWriteDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(ioTimeout))
}
