package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	keystore "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/ferrymq/ferry/config/internal/document"
)

// The first bytes of the Java key store formats.
const (
	jksMagic   = "\xfe\xed\xfe\xed"
	jceksMagic = "\xce\xce\xce\xce"
)

// tlsFaults are the errors of Certificate and Authorities.
type tlsFaults struct{ certificate, authorities error }

// checkTLS reads the files, so that a fault in them is reported with its key.
func (b *builder) checkTLS(path string, t TLS, needsCertificate bool) {
	faults, known := b.tlsFaults[t]
	if !known {
		_, faults.certificate = t.Certificate()
		_, faults.authorities = t.Authorities()
		b.tlsFaults[t] = faults
	}
	switch err := faults.certificate; {
	case t.Cert != "" && t.KeyStore != "":
		b.errorf(path+".keyStore", "give cert and key, or a keyStore, but not both")
	case t.Cert == "" && t.KeyStore == "" && (needsCertificate || t.Key != ""):
		b.errorf(path, "needs a certificate; give cert and key, or a keyStore")
	case err != nil && t.KeyStore != "":
		b.errorf(path+".keyStore", "%v", err)
	case err != nil:
		b.errorf(path+".cert", "%v", err)
	}
	switch err := faults.authorities; {
	case t.CA != "" && t.TrustStore != "":
		b.errorf(path+".trustStore", "give a ca or a trustStore, but not both")
	case err != nil && t.TrustStore != "":
		b.errorf(path+".trustStore", "%v", err)
	case err != nil:
		b.errorf(path+".ca", "%v", err)
	}
}

// IsZero reports whether t names nothing.
func (t TLS) IsZero() bool { return t == TLS{} }

// Files returns the paths that Certificate and Authorities read.
func (t TLS) Files() []string {
	files := []string{string(t.Cert), string(t.Key), string(t.CA), string(t.KeyStore), string(t.TrustStore)}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// Certificate reads the certificate and its key. It returns nil if t names none.
func (t TLS) Certificate() (*tls.Certificate, error) {
	var chain, key []byte
	var err error
	switch {
	case t.KeyStore != "":
		chain, key, err = t.readKeyStore()
	case t.Cert != "":
		if chain, err = readPEM(t.Cert); err == nil {
			key, err = readPEM(cmp.Or(t.Key, t.Cert))
		}
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("read the certificate and key of %s: %w", cmp.Or(t.KeyStore, t.Cert), err)
	}
	return &certificate, nil
}

// Authorities reads the certificates to trust. It returns nil if t names none.
func (t TLS) Authorities() (*x509.CertPool, error) {
	var certificates []byte
	var err error
	switch {
	case t.TrustStore != "":
		certificates, err = t.readTrustStore()
	case t.CA != "":
		certificates, err = readPEM(t.CA)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no certificate", cmp.Or(t.TrustStore, t.CA))
	}
	return pool, nil
}

func readPEM(path Path) ([]byte, error) {
	text, err := document.ReadText(string(path))
	return []byte(text), err
}

func appendPEM(to []byte, kind string, der []byte) []byte {
	return append(to, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})...)
}

// openStore returns a JKS file's entries or, for any other file, its bytes.
func openStore(path Path, password Secret) (*keystore.KeyStore, []byte, error) {
	data, err := document.ReadFile(string(path))
	switch {
	case err != nil:
		return nil, nil, err
	case bytes.HasPrefix(data, []byte(jceksMagic)):
		return nil, nil, fmt.Errorf("%s is a JCEKS store; convert it with keytool -importkeystore -deststoretype PKCS12", path)
	case !bytes.HasPrefix(data, []byte(jksMagic)):
		return nil, data, nil
	}
	store := keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return nil, nil, fmt.Errorf("the password of %s is wrong, or the file is damaged: %w", path, err)
	}
	return &store, nil, nil
}

func pkcs12Error(path Path, err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return fmt.Errorf("the password of %s is wrong", path)
	}
	return fmt.Errorf("%s is not a JKS or PKCS#12 file that ferry can read: %w", path, err)
}

// readKeyStore returns the store's first key and its chain, as PEM.
func (t TLS) readKeyStore() (chain, key []byte, err error) {
	store, data, err := openStore(t.KeyStore, t.KeyStorePassword)
	if err != nil {
		return nil, nil, err
	}
	if store == nil {
		private, leaf, issuers, err := pkcs12.DecodeChain(data, string(t.KeyStorePassword))
		if err != nil {
			return nil, nil, pkcs12Error(t.KeyStore, err)
		}
		for _, certificate := range append([]*x509.Certificate{leaf}, issuers...) {
			chain = appendPEM(chain, "CERTIFICATE", certificate.Raw)
		}
		der, err := x509.MarshalPKCS8PrivateKey(private)
		return chain, appendPEM(nil, "PRIVATE KEY", der), err
	}
	aliases := store.Aliases()
	first := slices.IndexFunc(aliases, store.IsPrivateKeyEntry)
	if first < 0 {
		return nil, nil, fmt.Errorf("%s holds no private key", t.KeyStore)
	}
	entry, err := store.GetPrivateKeyEntry(aliases[first], []byte(cmp.Or(t.KeyPassword, t.KeyStorePassword)))
	if err != nil {
		return nil, nil, fmt.Errorf("the password of the key %q in %s is wrong: %w", aliases[first], t.KeyStore, err)
	}
	for _, certificate := range entry.CertificateChain {
		chain = appendPEM(chain, "CERTIFICATE", certificate.Content)
	}
	return chain, appendPEM(nil, "PRIVATE KEY", entry.PrivateKey), nil
}

// readTrustStore returns the store's certificates as PEM. As in Java, those of its keys count too.
func (t TLS) readTrustStore() (trusted []byte, err error) {
	store, data, err := openStore(t.TrustStore, t.TrustStorePassword)
	if err != nil {
		return nil, err
	}
	if store == nil {
		certificates, err := pkcs12.DecodeTrustStore(data, string(t.TrustStorePassword))
		if err != nil {
			_, leaf, issuers, keyErr := pkcs12.DecodeChain(data, string(t.TrustStorePassword))
			if keyErr != nil {
				return nil, pkcs12Error(t.TrustStore, err)
			}
			certificates = append(issuers, leaf)
		}
		for _, certificate := range certificates {
			trusted = appendPEM(trusted, "CERTIFICATE", certificate.Raw)
		}
		return trusted, nil
	}
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			trusted = appendPEM(trusted, "CERTIFICATE", entry.Certificate.Content)
		} else if chain, err := store.GetPrivateKeyEntryCertificateChain(alias); err == nil && len(chain) > 0 {
			trusted = appendPEM(trusted, "CERTIFICATE", chain[0].Content)
		}
	}
	return trusted, nil
}
