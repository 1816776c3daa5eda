module namespace t = "urn:tax";
declare function t:total() { sum(collection()//@price) div 10 };
