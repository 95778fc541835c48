package main

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	_ "crypto/md5"
	crand "crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"net"
	"time"
)

// Certificates are written byte by byte, since CreateCertificate makes only sound ones.

type party struct {
	name []byte
	key  crypto.Signer
}

func element(tag byte, parts ...[]byte) []byte {
	encoded := must(asn1.Marshal(bytes.Join(parts, nil)))
	encoded[0] = tag
	return encoded
}

func sequence(parts ...[]byte) []byte { return element(0x30, parts...) }

func text(tag byte, content string) []byte { return element(tag, []byte(content)) }

func oid(arcs ...int) []byte { return must(asn1.Marshal(asn1.ObjectIdentifier(arcs))) }

func when(holds bool, part []byte) []byte {
	if holds {
		return part
	}
	return nil
}

var yes, null = []byte{1, 1, 0xff}, []byte{5, 0}

func newParty(name string) party {
	wide := ""
	for _, letter := range name {
		wide += "\x00" + string(letter)
	}
	value := pick(text(12, name), text(12, name), text(19, name), pick(text(20, name), text(22, name), text(30, wide)))
	if hardlyEver() {
		value = pick(text(19, "a_b"), text(19, "*&"), text(12, "\xff"), text(12, "é"), text(22, "é"), text(18, "1a"), text(18, "1 2"), text(30, "a"), text(30, "\xd8\x3d\xde\x00"), text(28, "\x00\x00\x00a"))
	}
	common, group := sequence(oid(2, 5, 4, 3), value), sequence(oid(2, 5, 4, 10), text(12, "group"))
	encoded := sequence(when(sometimes(), element(0x31, group)), element(0x31, common))
	if rarely() {
		encoded = pick(sequence(), sequence(element(0x31, group)), sequence(element(0x31, common, group)))
	}
	return party{encoded, pick(keys...)}
}

func certify(subject, issuer party, isCA bool) []byte {
	version := element(0xa0, text(2, "\x02"))
	if rarely() {
		version = pick(nil, nil, nil, element(0xa0, text(2, pick("\x00", "\x01", "\x01", "\x03"))))
	}
	serial := text(2, string([]byte{1, byte(dice.Intn(256))}))
	if hardlyEver() {
		serial = text(2, pick("\x00", "\x80", "\x00\x01"))
	}
	issuerName := issuer.name
	if hardlyEver() {
		// The same words in another string type are another name.
		issuerName = bytes.Replace(issuerName, []byte{0x55, 4, 3, 12}, []byte{0x55, 4, 3, 19}, 1)
	}
	algorithm, options := algorithmFor(issuer.key)
	tbs := sequence(version, serial, algorithm, issuerName, sequence(date(-1), date(1)), subject.name, publicKey(subject.key),
		when(version != nil || rarely(), element(0xa3, sequence(extensions(subject, issuer, isCA)...))))
	digest := tbs
	if hash := options.HashFunc(); hash != 0 {
		state := hash.New()
		state.Write(tbs)
		digest = state.Sum(nil)
	}
	signature := must(issuer.key.Sign(crand.Reader, digest, options))
	if hardlyEver() {
		signature[len(signature)/2] ^= 1
	}
	if hardlyEver() && sometimes() {
		algorithm = sequence(oid(1, 2, 4))
	}
	return append(sequence(tbs, algorithm, element(3, []byte{0}, signature)), when(hardlyEver() && sometimes(), null)...)
}

// date lies an hour before or after now, or on the edge.
func date(side time.Duration) []byte {
	offset := side * time.Hour
	if rarely() {
		offset = pick(0, -side*time.Second)
	}
	instant := now.Add(offset)
	if hardlyEver() {
		return pick(text(23, instant.Format("0601021504Z")), text(23, "270230000000Z"), text(24, "20270101000000.5Z"), text(12, "soon"), text(23, "500101000000Z"), text(24, "99991231235959Z"))
	}
	return pick(text(23, instant.Format("060102150405Z")), text(24, instant.Format("20060102150405Z")))
}

func publicKey(key crypto.Signer) []byte {
	encoded := must(x509.MarshalPKIXPublicKey(key.Public()))
	if hardlyEver() && sometimes() {
		bits := element(3, []byte{0, 2}, make([]byte, 32))
		return pick(
			sequence(sequence(oid(1, 2, 840, 113549, 1, 1, 1)), bits), sequence(sequence(oid(1, 2, 840, 113549, 1, 1, 1), null), bits),
			sequence(sequence(oid(1, 2, 840, 10045, 2, 1), oid(1, 3, 132, 0, 10)), bits), sequence(sequence(oid(1, 2, 840, 10045, 2, 1), sequence()), bits),
			sequence(sequence(oid(1, 2, 840, 10045, 2, 1), oid(1, 2, 840, 10045, 3, 1, 7)), bits), sequence(sequence(oid(1, 3, 101, 112)), bits),
		)
	}
	return encoded
}

// algorithmFor leaves out the pairs that the manual lists as ones that kubepki cannot verify.
func algorithmFor(key crypto.Signer) ([]byte, crypto.SignerOpts) {
	hash := pick(crypto.SHA256, crypto.SHA256, crypto.SHA384, crypto.SHA512)
	if rarely() {
		hash = crypto.SHA1
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		if key.Size() < 256 && hash == crypto.SHA384 || rarely() {
			hash = pick(crypto.MD5, crypto.SHA256, crypto.SHA256)
		} else if key.Size() >= 256 && sometimes() {
			digest := sequence(oid(2, 16, 840, 1, 101, 3, 4, 2, 1), null)
			mask, salt := sequence(oid(1, 2, 840, 113549, 1, 1, 8), digest), pick(32, 32, 32, 20)
			parameters := sequence(element(0xa0, digest), element(0xa1, mask), element(0xa2, element(2, []byte{byte(salt)})))
			return sequence(oid(1, 2, 840, 113549, 1, 1, 10), parameters), &rsa.PSSOptions{SaltLength: salt, Hash: crypto.SHA256}
		}
		last := map[crypto.Hash]int{crypto.MD5: 4, crypto.SHA1: 5, crypto.SHA256: 11, crypto.SHA384: 12, crypto.SHA512: 13}
		return sequence(oid(1, 2, 840, 113549, 1, 1, last[hash]), null), hash
	case *ecdsa.PrivateKey:
		last := map[crypto.Hash][]int{crypto.SHA1: {1}, crypto.SHA256: {3, 2}, crypto.SHA384: {3, 3}, crypto.SHA512: {3, 4}}
		return sequence(oid(append([]int{1, 2, 840, 10045, 4}, last[hash]...)...)), hash
	}
	return sequence(oid(1, 3, 101, 112), when(hardlyEver(), null)), crypto.Hash(0)
}

func extensions(subject, issuer party, isCA bool) (all [][]byte) {
	add := func(holds bool, id []byte, value []byte) {
		if hardlyEver() {
			value = pick(nil, null, sequence(), sequence(null), value[:len(value)-1], append(value[:len(value):len(value)], null...))
		}
		extension := sequence(id, when(rarely() && sometimes(), yes), element(4, value))
		all = append(all, when(holds, extension), when(holds && hardlyEver() && sometimes(), extension))
	}
	keyID := func(key crypto.Signer) []byte {
		sum := sha1.Sum(must(x509.MarshalPKIXPublicKey(key.Public())))
		return append(sum[:], when(rarely(), null)...)
	}
	usage := func(number int) []byte { return oid(1, 3, 6, 1, 5, 5, 7, 3, number) }
	both := sequence(usage(1), usage(2))
	add(!rarely(), oid(2, 5, 29, 19), sequence(when(isCA != rarely(), yes), when(sometimes(), text(2, pick("\x00", "\x01", "\x01", "\x05", "\x05", "\xff")))))
	add(sometimes(), oid(2, 5, 29, 15), text(3, pick("\x01\x86", "\x01\x86", "\x02\x04", "\x07\x80", "\x00")))
	add(isCA == rarely(), oid(2, 5, 29, 37), pick(both, both, both, both, sequence(usage(1)), sequence(usage(2)), pick(sequence(usage(3)), sequence(oid(2, 5, 29, 37, 0)), sequence(oid(1, 2, 3)))))
	add(isCA == rarely(), oid(2, 5, 29, 17), alternativeNames())
	add(isCA && sometimes(), oid(2, 5, 29, 30), sequence(when(!sometimes(), element(0xa0, subtree(), when(sometimes(), subtree()))), when(sometimes(), element(0xa1, subtree()))))
	add(!sometimes(), oid(2, 5, 29, 14), element(4, keyID(subject.key)))
	add(!sometimes(), oid(2, 5, 29, 35), sequence(element(0x80, keyID(issuer.key))))
	add(rarely(), oid(2, 5, 29, 31), sequence(sequence(element(0xa0, element(pick[byte](0xa0, 0xa0, 0xa1), text(0x86, "http://a/crl"))))))
	add(rarely(), oid(2, 5, 29, 32), sequence(sequence(oid(1, 2, 3)), sequence(oid(1, 2, pick(3, 4, 5)))))
	add(rarely(), oid(2, 5, 29, 36), sequence(text(0x81, "\x00")))
	add(rarely(), oid(2, 5, 29, 54), text(2, "\x00"))
	add(rarely(), oid(1, 3, 6, 1, 5, 5, 7, 1, 1), sequence(sequence(oid(1, 3, 6, 1, 5, 5, 7, 48, 2), text(0x86, "http://a/ca"))))
	add(sometimes(), oid(1, 2, 3), null)
	dice.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func address(text string) []byte {
	if four := net.ParseIP(text).To4(); four != nil {
		return four
	}
	return net.ParseIP(text)
}

func alternativeNames() []byte {
	odd := pick("*.example", "*.a.example", "A.EXAMPLE", "b.example", "10.0.0.1", "a.example.", "", "*", "a*.example", "a_b.example", "a..example", "a.other")
	names := [][]byte{
		when(!sometimes(), text(0x82, "a.example")), when(sometimes(), text(0x82, odd)),
		when(!sometimes(), element(0x87, address("10.0.0.1"))), when(sometimes(), element(0x87, address(pick("fd00::1", "10.1.0.1")))),
		when(rarely(), pick(text(0x81, "me@a.example"), text(0x86, "spiffe://a.example/me"), element(0xa4, sequence()))),
		when(hardlyEver(), pick(text(0x87, "abc"), text(0x82, "é"), text(0x81, "é"), text(0x86, "é"))),
	}
	dice.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return sequence(names...)
}

func subtree() []byte {
	network := func(base, mask string) []byte { return element(0x87, address(base), address(mask)) }
	if rarely() {
		return sequence(pick(element(0xa4, sequence()), text(0x82, "example."), text(0x82, "a..b"), network("10.0.0.0", "255.0.255.0"), text(0x87, "abc")))
	}
	return sequence(pick(
		text(0x82, "example"), text(0x82, pick(".example", "EXAMPLE", "a.example", ".a.example", "x.a.example", "other", "")),
		network("10.0.0.0", pick("255.0.0.0", "255.255.0.0")), pick(network("192.168.0.0", "255.255.0.0"), network("fd00::", "ff00::")),
	))
}
