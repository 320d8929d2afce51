package flakelease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.math.BigInteger;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class JsonTest {
    @Test
    void everyKindOfValueIsRead() {
        String text = " {\"a\" : [null,true,false,-10,1.5E+2,\"\\u00E9\\/\\n\",{ },[ ]]}\r\n";
        assertEquals(Map.of("a", Arrays.asList(null, true, false, BigInteger.TEN.negate(), 150.0,
                "\u00e9/\n", Map.of(), List.of())), Json.parse(text));
    }

    @Test
    void anyStringSurvivesAsPrintableAscii() {
        String label = "z\u00fcrich \"\ud83e\udd80\"\\\n\0\u007f";
        assertTrue(Json.quote(label).chars().allMatch(c -> c >= ' ' && c <= '~'));
        assertEquals(label, Json.parse(Json.quote(label)));
    }

    @Test
    void malformedTextIsRefused() {
        for (String text : List.of("", "{", "[1,]", "[,1]", "[1 2]", "{\"a\":1,}", "{a:1}", "01",
                "1.", "-", "+1", "nul", "{} x", "\"a", "\"\\x\"", "\"\\u12\"", "\"\n\"",
                "{\"a\":1,\"a\":2}", "[".repeat(100_000))) {
            assertThrows(IllegalArgumentException.class, () -> Json.parse(text), text);
        }
    }

    @Test
    void aNumberBeyondItsFieldIsRefusedOrSaturatesButNeverWraps() {
        Fields fields = Fields.parse("{\"top\":18446744073709551615,\"over\":18446744073709551616,"
                + "\"minus\":-1,\"part\":1.0,\"huge\":" + "9".repeat(100_000) + "}");
        assertEquals(-1, fields.unsigned("top"));
        assertEquals(Long.MAX_VALUE, fields.saturated("top"));
        for (String name : List.of("over", "minus", "part", "huge", "absent")) {
            assertThrows(IllegalArgumentException.class, () -> fields.unsigned(name), name);
        }
    }
}
