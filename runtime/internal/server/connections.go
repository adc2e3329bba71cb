package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 1024
	// At the cap, a connection that has been idle this long makes way for a new one.
	expendableAfter = time.Second
	// Headers take many times their size once parsed, so few connections may be reading long ones.
	longHeaderBytes, maxLongHeaders = 4 << 10, 16
	// maxEarlyBytes is how much of what a client sends ahead of its answer is read, to see whether it then leaves.
	maxEarlyBytes = 16 << 10
)

// A cappedListener leaves connections beyond the cap in the system's backlog.
type cappedListener struct {
	net.Listener
	places, longHeaders chan struct{}
	crowded             atomic.Bool // a connection is waiting for a place
	closing             context.Context
	stop                func()

	mutex sync.Mutex
	idle  map[*connection]time.Time
}

func capConnections(listener net.Listener, most int) *cappedListener {
	l := &cappedListener{Listener: listener, places: make(chan struct{}, most), longHeaders: make(chan struct{}, maxLongHeaders), idle: map[*connection]time.Time{}}
	l.closing, l.stop = context.WithCancel(context.Background())
	return l
}

func (l *cappedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	defer l.crowded.Store(false)
	for {
		select {
		case l.places <- struct{}{}:
			c := &connection{Conn: accepted, listener: l}
			c.open, c.shut = context.WithCancel(context.Background())
			return c, nil
		case <-l.closing.Done():
			return nil, errors.Join(net.ErrClosed, accepted.Close())
		case <-time.After(expendableAfter / 20):
			l.crowded.Store(true)
			l.closeIdle()
		}
	}
}

func (l *cappedListener) Close() error {
	l.stop()
	return l.Listener.Close()
}

func (l *cappedListener) closeIdle() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for c, since := range l.idle {
		if time.Since(since) >= expendableAfter {
			_ = c.Close()
		}
	}
}

// track is the http.Server's ConnState.
func (l *cappedListener) track(conn net.Conn, state http.ConnState) {
	c := connectionOf(conn)
	c.setReadingHeader(state == http.StateNew || state == http.StateIdle)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if delete(l.idle, c); state == http.StateIdle {
		l.idle[c] = time.Now()
	}
}

// A connection holds a place of its listener until it is closed.
type connection struct {
	net.Conn
	listener *cappedListener
	open     context.Context
	shut     func()
	leave    sync.Once

	reading sync.Mutex // held during a read of Conn

	mutex         sync.Mutex
	early         bytes.Buffer
	readingHeader bool
	headerBytes   int
	longHeader    bool // it has one of the listener's places for those
}

type connectionKey struct{}

// withConnection is the http.Server's ConnContext.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, connectionOf(conn))
}

func connectionOf(conn net.Conn) *connection {
	if secure, is := conn.(*tls.Conn); is {
		conn = secure.NetConn()
	}
	c, _ := conn.(*connection)
	return c
}

func (c *connection) Close() error {
	c.shut()
	c.leave.Do(func() { <-c.listener.places })
	return c.Conn.Close()
}

// CloseWrite lets net/http end an answer before it closes, so that the client can still read it.
func (c *connection) CloseWrite() error {
	if tcp, is := c.Conn.(*net.TCPConn); is {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *connection) setReadingHeader(reading bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.longHeader {
		<-c.listener.longHeaders
	}
	c.readingHeader, c.headerBytes, c.longHeader = reading, 0, false
}

func (c *connection) Read(p []byte) (int, error) {
	if err := c.awaitLongHeader(); err != nil {
		return 0, err
	}
	n, err := c.read(p)
	c.mutex.Lock()
	c.headerBytes += n
	c.mutex.Unlock()
	return n, err
}

func (c *connection) awaitLongHeader() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.readingHeader || c.headerBytes < longHeaderBytes || c.longHeader {
		return nil
	}
	select {
	case c.listener.longHeaders <- struct{}{}:
		c.longHeader = true
		return nil
	case <-time.After(headerTimeout):
		return os.ErrDeadlineExceeded
	case <-c.open.Done():
		return net.ErrClosed
	}
}

// read takes what readAhead has, or is about to have, before it reads any more.
func (c *connection) read(p []byte) (int, error) {
	if n := c.takeEarly(p); n > 0 {
		return n, nil
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	if n := c.takeEarly(p); n > 0 {
		return n, nil
	}
	return c.Conn.Read(p)
}

func (c *connection) takeEarly(p []byte) int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	n, _ := c.early.Read(p)
	return n
}

// readAhead reports whether the client leaves before ctx ends. What it sends meanwhile is kept for Read.
func (c *connection) readAhead(ctx context.Context) (left bool) {
	piece := make([]byte, 512)
	for room := true; room; {
		c.reading.Lock()
		if ctx.Err() != nil {
			c.reading.Unlock()
			return false
		}
		n, err := c.Conn.Read(piece)
		c.mutex.Lock()
		c.early.Write(piece[:n])
		room = c.early.Len() < maxEarlyBytes
		c.mutex.Unlock()
		c.reading.Unlock()
		if err != nil {
			return !errors.Is(err, os.ErrDeadlineExceeded)
		}
	}
	return false
}

// watchClient ends the response's context if the client leaves, until stop. net/http
// does so too, but only until it sees one byte after the body, such as a stray CRLF's.
func (r *response) watchClient() (stop func()) {
	const quickAnswer = 100 * time.Millisecond
	c, _ := r.ctx.Value(connectionKey{}).(*connection)
	if c == nil {
		return func() {}
	}
	original := r.ctx
	ctx, cancel := context.WithCancel(original)
	r.ctx = ctx
	timer := time.AfterFunc(quickAnswer, func() {
		if c.readAhead(ctx) {
			cancel()
		}
	})
	return func() {
		timer.Stop()
		if ctx.Err() == nil {
			r.ctx = original // so that only leaving is taken for it
		}
		cancel()
	}
}

// checkHeader refuses a request of too many fields, and has a client make way if others are waiting to connect.
func checkHeader(answer http.Header, r *http.Request) error {
	if c, _ := r.Context().Value(connectionKey{}).(*connection); c != nil && c.listener.crowded.Load() {
		answer.Set("Connection", "close")
	}
	count := 0
	for _, values := range r.Header {
		count += len(values)
	}
	if count > maxHeaderFields {
		r.Header = http.Header{} // since the client may take its time to finish sending
		return errTooManyFields
	}
	return nil
}
